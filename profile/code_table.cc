#include "profile/code_table.h"

#include <array>

#include "profile/loop_table.h"

namespace stallprof::profile {
namespace {

const char* MarkerName(std::uint64_t marker) {
  constexpr std::array kNames = {"<unknown code>", "<frames omitted>", "<truncated>", "<kernel>",
                                 "<stallprof>"};
  return kNames.at(marker);
}

}  // namespace

CodeTable::CodeTable(Catalog& catalog, ModuleTable& modules)
    : catalog_(catalog), modules_(modules), loops_(std::make_unique<LoopTable>(catalog, *this)) {}

CodeTable::~CodeTable() = default;

binary::Binary* CodeTable::BinaryOf(Id module) {
  if (module == kNoId) return nullptr;
  if (module >= binaries_.size()) binaries_.resize(module + 1);
  if (binaries_[module] == nullptr) binaries_[module] = modules_.BinaryOf(module);
  return binaries_[module];
}

std::vector<CodeFrame>& CodeTable::FramesAt(CodeAddress at) {
  const auto [known, is_new] = frames_.try_emplace(at);
  std::vector<CodeFrame>& frames = known->second;
  if (!is_new) return frames;
  if (at.module == kNoId) {
    frames.push_back({{MarkerName(at.address), MarkerName(at.address)},
                      at.address == kSamplerCode ? FrameRole::kSampler : FrameRole::kRuntime});
    return frames;
  }
  const std::string module = catalog_.modules[at.module].name;
  binary::Binary* file = BinaryOf(at.module);
  const std::string by_address = binary::OffsetName(module, at.address);
  for (binary::SourceFrame& source :
       file != nullptr ? file->FramesAt(at.address)
                       : std::vector{binary::SourceFrame{by_address, by_address}}) {
    const FrameRole role = RoleOf(module, source.function, source.function_file);
    frames.push_back({std::move(source), role});
  }
  return frames;
}

Id CodeTable::AddFile(const std::string& path) {
  if (path.empty()) return kNoId;
  const auto [known, is_new] = file_ids_.try_emplace(path, catalog_.files.size());
  if (is_new) catalog_.files.push_back(path);
  return known->second;
}

Id CodeTable::AddLocation(CodeAddress at, CodeFrame& frame) {
  if (frame.location != kNoId) return frame.location;
  const binary::SourceFrame& source = frame.source;
  const Id file = AddFile(source.function_file);
  const auto [function, is_new] =
      function_ids_.try_emplace({at.module, source.function_key, file}, catalog_.functions.size());
  if (is_new)
    catalog_.functions.push_back({source.function, at.module, file, source.function_line});
  catalog_.locations.push_back({function->second, AddFile(source.file), source.line,
                                at.module == kNoId ? 0 : static_cast<std::int64_t>(at.address),
                                source.inlined});
  return frame.location = static_cast<Id>(catalog_.locations.size() - 1);
}

CodeTable::Step CodeTable::Extend(Id parent, CodeAddress at) {
  const auto [known, is_new] = steps_.try_emplace({parent, at});
  if (is_new) {
    std::vector<CodeFrame>& frames = FramesAt(at);
    for (auto frame = frames.rbegin(); frame != frames.rend(); ++frame) {
      catalog_.paths.push_back({parent, AddLocation(at, *frame)});
      parent = static_cast<Id>(catalog_.paths.size() - 1);
    }
    known->second = {parent, frames.back().role};
  }
  return known->second;
}

void CodeTable::CountSamples(Id path, std::int64_t samples) {
  samples_by_path_.resize(catalog_.paths.size());
  samples_by_path_[path] += samples;
}

}  // namespace stallprof::profile
