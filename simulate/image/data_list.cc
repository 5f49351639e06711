#include "simulate/image/data_list.h"

#include <fmt/format.h>

#include "profile/variable_finder.h"

namespace stallprof::simulate {

using recording::DataRecord;

DataList::DataList(const Plan& plan, Board& board, Code& code, const Callers& callers)
    : plan_(plan), board_(board), code_(code), callers_(callers), data_(1) {
  ForText(DataRecord::kUnknown, "<unknown>");
  ForText(DataRecord::kAllocator, "<allocator>");
  ForText(DataRecord::kStack, "<stack>");
  ForText(DataRecord::kThreadStorage, "<thread-local>");
}

Data* DataList::Intern(const std::string& identity, DataRecord::Kind kind, Id& id) {
  const auto [known, is_new] = ids_.try_emplace(identity, data_.size());
  id = known->second;
  return is_new ? &data_.emplace_back(Data{{id, kind}}) : nullptr;
}

void DataList::Call(Data& data, const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    if (name.empty()) continue;
    if (data.label.empty()) data.label = name;
    data.names |= plan_.names.Matching(Name::Kind::kData, name);
  }
  board_.Meet(data.names);
}

DataList::Id DataList::NewSite(Callers::Id caller, bool is_mapping, std::uint64_t bytes,
                               Frame callee) {
  std::vector<profile::CodeAddress> frames;
  for (const Frame frame : callers_.FramesOf(caller)) frames.push_back(code_.Translate(frame));
  profile::BucketTable& buckets = code_.buckets();
  const profile::BucketKey key = buckets.ForSite(frames, is_mapping, static_cast<double>(bytes));
  if (key == profile::KeyOf(profile::kUnplaced)) return kUnknown;
  Id id = 0;
  Data* data = Intern(fmt::format("site {}", static_cast<std::uint32_t>(key)),
                      is_mapping ? DataRecord::kMappingSite : DataRecord::kSite, id);
  // Following a block to its variable takes time.
  if (data == nullptr || (plan_.probes.empty() && plan_.what_ifs.empty())) return id;
  Call(*data, buckets.NamesOfSite(key));
  if (callee != 0) Call(*data, {code_.SourceOf(callee).back().source.function});
  if (data->names == 0) return id;
  for (const binary::TypedPlace& typed : buckets.variables().TypesOf(key)) {
    if (data->type == nullptr && typed.place.offset == 0) data->type = typed.element;
  }
  return id;
}

DataList::Id DataList::ForSite(Callers::Id caller, bool is_mapping, std::uint64_t bytes,
                               Frame callee) {
  const auto [known, is_new] = sites_.try_emplace({caller, is_mapping});
  if (is_new) known->second = NewSite(caller, is_mapping, bytes, callee);
  Data& data = data_[known->second];
  if (known->second != kUnknown) data.bytes_by_caller[caller] += bytes;
  data.is_changed |= is_new;
  return known->second;
}

DataList::Id DataList::ForVariable(const binary::Variable& symbol,
                                   const binary::SourceVariable& source, Frame place, Frame user,
                                   bool is_thread_local) {
  Id id = 0;
  const std::uint32_t module = recording::FrameModule(place);
  Data* data = Intern(
      fmt::format("variable {} {} {} {}", module, source.range.start, is_thread_local, symbol.name),
      is_thread_local ? DataRecord::kThreadVariable : DataRecord::kVariable, id);
  if (data == nullptr) return id;
  data->record.place = place;
  data->record.detail = recording::FrameModule(user) == module ? recording::FrameAddress(user) : 0;
  data->type = source.type;
  const bool is_member =
      source.range.end - source.range.start != symbol.range.end - symbol.range.start;
  Call(*data, {source.name, symbol.name, is_member ? symbol.name + " " + source.name : ""});
  return id;
}

DataList::Id DataList::ForLocal(const binary::SourceVariable& source, Frame call) {
  const std::string function = source.inlined_function != nullptr
                                   ? source.inlined_function
                                   : code_.SourceOf(call).back().source.function;
  const std::string name = fmt::format("{} in {}", source.name, function);
  Id id = 0;
  Data* data =
      Intern(fmt::format("local {}:{} {}", source.file, source.line, name), DataRecord::kLocal, id);
  if (data == nullptr) return id;
  data->record.place = call;
  data->record.detail = source.line;
  data->text = name;
  data->file = source.file;
  data->type = source.type;
  Call(*data, {source.name, name});
  return id;
}

DataList::Id DataList::ForText(DataRecord::Kind kind, const std::string& text) {
  Id id = 0;
  const bool is_named = kind >= DataRecord::kNamedHeap;
  Data* data = Intern((is_named ? "name " : "text ") + text, kind, id);
  if (data == nullptr) return id;
  data->text = text;
  Call(*data, {text});
  return id;
}

}  // namespace stallprof::simulate
