#include "profile/bucket_table.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <set>

#include "profile/field_table.h"
#include "profile/variable_finder.h"

namespace stallprof::profile {
namespace {

constexpr std::size_t kNamingCalls = 3;
constexpr std::size_t kMostNamedMembers = 4;
constexpr const char* kNamedSite = "stallprof_name_data";

// Where a call has a line and a column, its copies in an unrolled loop are one site. Fortran gives
// all arrays of one ALLOCATE statement the same position, so there the address must tell.
std::string CallIdentity(const binary::SourceFrame& source, CodeAddress at) {
  if (source.column == 0 || source.is_fortran) return fmt::format("{}@{};", at.module, at.address);
  return fmt::format("{}:{}:{}:{};", source.function_key, source.file, source.line, source.column);
}

}  // namespace

BucketTable::BucketTable(Catalog& catalog, CodeTable& code)
    : catalog_(catalog),
      code_(code),
      variables_(std::make_unique<VariableFinder>(catalog, code)),
      fields_(std::make_unique<FieldTable>(catalog, code, *variables_)) {
  for (const Bucket& bucket : FixedBuckets()) {
    const BucketKey key = Intern(bucket.name).first;
    (*this)[key].bucket = bucket;
    Use(key);
  }
}

BucketTable::~BucketTable() = default;

std::pair<BucketKey, bool> BucketTable::Intern(const std::string& identity) {
  const auto [known, is_new] = keys_.try_emplace(identity, static_cast<BucketKey>(entries_.size()));
  if (is_new) entries_.emplace_back();
  return {known->second, is_new};
}

std::vector<BucketTable::Call> BucketTable::NamingCalls(std::span<const CodeAddress> frames,
                                                        bool& inside_allocator) {
  std::vector<Call> users;
  std::vector<Call> others;  // For a block that the runtime allocates for itself.
  for (auto at = frames.rbegin(); at != frames.rend() && users.size() < kNamingCalls; ++at) {
    for (const CodeFrame& frame : code_.FramesAt(*at)) {
      inside_allocator |= frame.role == FrameRole::kAllocator && users.empty();
      // What a container calls for its memory is an allocator, whoever wrote it.
      if (frame.source.function.starts_with("std::allocator_traits<") &&
          frame.source.function.ends_with("::allocate")) {
        users.clear();
      }
      // Only the calls right above the allocator can be its wrappers.
      const bool is_user =
          frame.role == FrameRole::kUser || (frame.role == FrameRole::kWrapper && !users.empty());
      std::vector<Call>& calls = is_user ? users : others;
      if (frame.role != FrameRole::kSampler && calls.size() < kNamingCalls) {
        calls.push_back({&frame.source, *at});
      }
    }
  }
  return users.empty() ? others : users;
}

BucketKey BucketTable::ForSite(std::span<const CodeAddress> frames, bool is_mapping, double bytes) {
  bool inside_allocator = false;
  const std::vector<Call> calls = NamingCalls(frames, inside_allocator);
  if (calls.empty() || (is_mapping && inside_allocator)) return KeyOf(kUnplaced);
  std::string identity = "site ";
  for (const Call& call : calls) identity += CallIdentity(*call.source, call.at);
  const auto [key, is_new] = Intern(identity);
  Entry& entry = (*this)[key];
  if (is_new) {
    entry.calls = calls;
    entry.bucket.kind = "heap";
  }
  if (is_new || bytes > entry.largest_site_bytes) {
    entry.largest_site.assign(frames.begin(), frames.end());
    entry.largest_site_bytes = bytes;
  }
  variables_->NoteSite(key, frames, bytes);
  return key;
}

void BucketTable::Declare(BucketKey key, const binary::SourceVariable& source) {
  Bucket& bucket = (*this)[key].bucket;
  bucket.variable = source.name;
  bucket.file = code_.AddFile(source.file);
  bucket.line = source.line;
  variables_->NoteType(key, source.type);
}

BucketKey BucketTable::ForVariable(Id module, const binary::Variable& symbol,
                                   const binary::SourceVariable& source, bool is_thread_local) {
  const std::uint64_t bytes = source.range.end - source.range.start;
  std::string name = symbol.name;
  if (bytes != symbol.range.end - symbol.range.start) name += " " + source.name;
  if (is_thread_local) name += " (thread-local)";
  const auto [key, is_new] =
      Intern(fmt::format("variable {} {}", module, source.range.start) + name);
  if (is_new) {
    (*this)[key].bucket = {name, "static", catalog_.modules[module].name};
    Declare(key, source);
  }
  NotePeak(key, {static_cast<double>(bytes), 1});
  return key;
}

BucketKey BucketTable::ForStackVariable(CodeAddress at, const binary::SourceVariable& source) {
  const std::string function = source.inlined_function != nullptr
                                   ? source.inlined_function
                                   : code_.FramesAt(at).back().source.function;
  const std::string name =
      fmt::format("{} in {}", source.name.empty() ? "<stack>" : source.name, function);
  const auto [key, is_new] =
      Intern(fmt::format("stack {} {}:{} {}", at.module, source.file, source.line, name));
  if (is_new) {
    (*this)[key].bucket = {name, "stack", function};
    Declare(key, source);
  }
  NotePeak(key, {static_cast<double>(source.range.end - source.range.start), 1});
  return key;
}

BucketKey BucketTable::ForMappedFile(const std::string& path) {
  const auto [key, is_new] = Intern("file " + path);
  if (is_new) (*this)[key].bucket = {path.empty() ? "<mapped file>" : path, "mapping", path};
  return key;
}

BucketKey BucketTable::ForName(const std::string& name, const char* kind) {
  const auto [key, is_new] = Intern("name " + name);
  if (is_new) (*this)[key].bucket = {name, kind, kNamedSite};
  return key;
}

BucketKey BucketTable::ForMixture(const std::vector<BucketKey>& members) {
  if (members.size() == 1) return members[0];
  // Large mixtures differ from one instruction to the next, and would make many rows of no use.
  std::string identity = "mixture";
  if (members.size() <= kMostNamedMembers) {
    for (const BucketKey member : members) identity += fmt::format(" {}", static_cast<Id>(member));
  }
  const BucketKey key = Intern(identity).first;
  std::vector<BucketKey> all;
  std::ranges::set_union((*this)[key].members, members, std::back_inserter(all));
  (*this)[key].members = all;
  return key;
}

void BucketTable::NotePeak(BucketKey key, const BucketSize& size) {
  Entry& entry = (*this)[key];
  if (size.bytes <= entry.rank_peak.bytes) return;
  if (entry.rank_peak.bytes == 0) sized_in_rank_.push_back(key);
  entry.rank_peak = size;
}

void BucketTable::EndRank() {
  for (const BucketKey key : std::exchange(sized_in_rank_, {})) {
    Entry& entry = (*this)[key];
    const BucketSize peak = std::exchange(entry.rank_peak, {});
    entry.total = {entry.total.bytes + peak.bytes, entry.total.blocks + peak.blocks,
                   entry.total.estimated || peak.estimated};
  }
}

Id BucketTable::Use(BucketKey key) {
  Entry& entry = (*this)[key];
  if (entry.id == kNoId) {
    entry.id = static_cast<Id>(used_.size());
    used_.push_back(key);
  }
  return entry.id;
}

std::string BucketTable::Place(const Call& call) const {
  const binary::SourceFrame& source = *call.source;
  if (source.line != 0) {
    return fmt::format("{}:{}", source.file.substr(source.file.rfind('/') + 1), source.line);
  }
  if (call.at.module == kNoId) return {};
  return binary::OffsetName(catalog_.modules[call.at.module].name, call.at.address);
}

std::string BucketTable::SiteText(std::span<const CodeAddress> frames) {
  std::vector<std::string> calls;
  for (auto at = frames.rbegin(); at != frames.rend(); ++at) {
    for (const CodeFrame& frame : code_.FramesAt(*at)) {
      if (frame.role == FrameRole::kSampler) continue;
      const std::string place = Place({&frame.source, *at});
      calls.push_back(frame.source.function + (place.empty() ? "" : " (" + place + ")"));
    }
  }
  return fmt::format("{}", fmt::join(calls, " < "));
}

std::vector<std::string> BucketTable::NamesOfSite(BucketKey key) {
  Entry entry = (*this)[key];
  Describe(entry);
  std::vector<std::string> names = {variables_->NameOf(key), entry.bucket.name,
                                    entry.calls[0].source->function, Place(entry.calls[0])};
  for (const Call& call : entry.calls) {
    names.push_back(fmt::format("{} ({})", entry.bucket.name, Place(call)));
  }
  return names;
}

void BucketTable::Describe(Entry& entry) {
  Bucket& bucket = entry.bucket;
  if (entry.total.bytes > 0 && bucket.kind != "unknown") {
    bucket.bytes = std::llround(entry.total.bytes);
    bucket.blocks = std::llround(entry.total.blocks);
    bucket.size_is_estimated = entry.total.estimated;
  }
  if (entry.calls.empty()) return;
  for (const Call& call : entry.calls) {
    bucket.name += (bucket.name.empty() ? "" : " < ") + call.source->function;
  }
  bucket.site = SiteText(entry.largest_site);
  bucket.file = code_.AddFile(entry.calls[0].source->file);
  bucket.line = entry.calls[0].source->line;
}

void BucketTable::DescribeMixture(Entry& entry) {
  std::ranges::stable_sort(entry.members, std::greater(),
                           [this](BucketKey key) { return (*this)[key].total.bytes; });
  std::vector<std::string> names;
  std::vector<std::string> sites;
  for (const BucketKey key : entry.members) {
    const Entry& member = (*this)[key];
    entry.total = {entry.total.bytes + member.total.bytes, entry.total.blocks + member.total.blocks,
                   true};
    if (names.size() == kMostNamedMembers) continue;
    names.push_back(member.bucket.name);
    sites.push_back(member.bucket.site);
  }
  const std::string name = entry.members.size() > kMostNamedMembers
                               ? fmt::format("small blocks of {} sites", entry.members.size())
                               : fmt::format("{}", fmt::join(names, " or "));
  entry.bucket = {.name = name + " (uncertain)",
                  .kind = "heap",
                  .site = fmt::format("{}", fmt::join(sites, " or ")),
                  .uncertain = true};
  if (entry.members.size() <= kMostNamedMembers) {
    const std::string variable = variables_->NameOf(entry.members[0]);
    const auto agrees = [&](BucketKey key) { return variables_->NameOf(key) == variable; };
    if (std::ranges::all_of(entry.members, agrees)) entry.bucket.variable = variable;
  }
  Describe(entry);
}

// Buckets of one name get the place of the first call in which they differ, or else a number.
void BucketTable::MakeNamesUnique(const std::vector<BucketKey>& keys) {
  std::map<std::string, std::vector<Entry*>> by_name;
  for (const BucketKey key : keys) by_name[(*this)[key].bucket.name].push_back(&(*this)[key]);
  std::map<std::string, int> uses;
  for (auto& [name, entries] : by_name) {
    if (entries.size() == 1) continue;
    const auto place = [this](const Entry* entry, std::size_t level) {
      if (entry->calls.empty()) return entry->bucket.site;
      return Place(entry->calls[std::min(level, entry->calls.size() - 1)]);
    };
    std::size_t level = 0;
    const Entry* first = entries[0];
    while (level < kNamingCalls && std::ranges::all_of(entries, [&](const Entry* entry) {
             return place(entry, level) == place(first, level);
           })) {
      ++level;
    }
    for (Entry* entry : entries) {
      if (entry->bucket.site == kNamedSite) continue;
      std::string& unique = entry->bucket.name;
      unique = fmt::format("{} ({})", name, place(entry, level % kNamingCalls));
      if (const int use = ++uses[unique]; use > 1) unique += fmt::format(" #{}", use);
    }
  }
}

// The time for this is bounded, so those that matter most go first.
void BucketTable::NameVariables() {
  constexpr std::size_t kMostNamed = 300;
  std::vector<BucketKey> keys = used_;
  std::erase_if(keys, [this](BucketKey key) {
    const Bucket& bucket = (*this)[key].bucket;
    return bucket.kind != "heap" && bucket.kind != "mapping";
  });
  const auto name_first = [&](auto measure) {
    std::ranges::stable_sort(keys, std::greater(), measure);
    for (const BucketKey key : std::span(keys).first(std::min(keys.size(), kMostNamed))) {
      (*this)[key].bucket.variable = variables_->NameOf(key);
    }
  };
  name_first([this](BucketKey key) { return variables_->SamplesOf(key); });
  name_first([this](BucketKey key) { return (*this)[key].total.bytes; });
}

void BucketTable::Finish() {
  NameVariables();
  std::set<BucketKey> plain;
  for (const BucketKey key : used_) {
    const std::vector<BucketKey>& members = (*this)[key].members;
    plain.insert(members.begin(), members.end());
    if (members.empty()) plain.insert(key);
  }
  for (const BucketKey key : plain) Describe((*this)[key]);
  MakeNamesUnique({plain.begin(), plain.end()});
  for (const BucketKey key : used_) {
    Entry& entry = (*this)[key];
    if (!entry.members.empty()) DescribeMixture(entry);
    catalog_.buckets.push_back(entry.bucket);
  }
}

}  // namespace stallprof::profile
