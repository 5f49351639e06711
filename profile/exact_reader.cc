#include "profile/exact_reader.h"

#include "binary/data/module_data.h"
#include "profile/variable_finder.h"

namespace stallprof::profile {

using recording::CallerRecord;
using recording::DataRecord;
using recording::ExactCountsRecord;

Id ExactReader::PathOf(std::uint32_t caller) {
  std::vector<std::uint32_t> unnamed;
  for (; caller >= CallerRecord::kRoots && callers_[caller].path == kNoId;
       caller = callers_[caller].parent) {
    unnamed.push_back(caller);
  }
  Id path = caller == CallerRecord::kTruncated
                ? tables_.code.Extend(kNoId, {kNoId, kTruncated}).path
                : callers_[caller].path;
  for (auto at = unnamed.rbegin(); at != unnamed.rend(); ++at) {
    Caller& own = callers_[*at];
    path = own.path = tables_.code.Extend(path, image_.modules.Translate(own.frame)).path;
  }
  return path;
}

BucketKey ExactReader::KeyOfSite(const DataRecord& record) {
  std::vector<CodeAddress> frames;
  for (std::uint64_t caller = record.place;
       caller >= CallerRecord::kRoots && caller < callers_.size();
       caller = callers_[caller].parent) {
    frames.push_back(image_.modules.Translate(callers_[caller].frame));
  }
  std::ranges::reverse(frames);
  return tables_.buckets.ForSite(frames, record.kind == DataRecord::kMappingSite,
                                 static_cast<double>(record.detail));
}

BucketKey ExactReader::KeyOfVariable(const DataRecord& record) {
  const bool is_thread_local = record.kind == DataRecord::kThreadVariable;
  const CodeAddress at = image_.modules.Translate(record.place);
  binary::Binary* file = tables_.code.BinaryOf(at.module);
  if (file == nullptr) return KeyOf(kUnplaced);
  const std::optional<binary::Variable> symbol =
      is_thread_local ? file->ThreadVariableAt(at.address) : file->VariableAt(at.address);
  if (!symbol) return KeyOf(kUnplaced);
  return tables_.buckets.ForVariable(
      at.module, *symbol,
      file->data().VariableIn(*symbol, at.address, is_thread_local, record.detail),
      is_thread_local);
}

void ExactReader::AddData(const DataRecord& record, std::string_view texts) {
  const std::string text(texts.substr(0, texts.find('\0')));
  texts.remove_prefix(std::min(texts.size(), text.size() + 1));
  BucketTable& buckets = tables_.buckets;
  BucketKey& key = buckets_[record.id];
  switch (record.kind) {
    case DataRecord::kAllocator:
      key = KeyOf(kAllocator);
      return;
    case DataRecord::kStack:
      key = KeyOf(kStack);
      return;
    case DataRecord::kThreadStorage:
      key = KeyOf(kThreadLocal);
      return;
    case DataRecord::kVariable:
    case DataRecord::kThreadVariable:
      key = KeyOfVariable(record);
      return;
    case DataRecord::kLocal: {
      const std::size_t in = text.find(" in ");
      const std::string function = in == std::string::npos ? "" : text.substr(in + 4);
      key = buckets.ForStackVariable(
          image_.modules.Translate(record.place),
          {.name = text.substr(0, in),
           .range = {0, record.peak_blocks == 0 ? 0 : record.peak_bytes / record.peak_blocks},
           .file = std::string(texts.substr(0, texts.find('\0'))),
           .line = static_cast<int>(record.detail),
           .inlined_function = function.c_str()});
      return;
    }
    case DataRecord::kSite:
    case DataRecord::kMappingSite:
      key = KeyOfSite(record);
      break;
    case DataRecord::kFile:
      key = buckets.ForMappedFile(text);
      break;
    case DataRecord::kNamedHeap:
    case DataRecord::kNamedStatic:
    case DataRecord::kNamedStack:
      key = buckets.ForName(
          text, std::array{"heap", "static", "stack"}[record.kind - DataRecord::kNamedHeap]);
      break;
    default:
      key = KeyOf(kUnplaced);
      return;
  }
  buckets.NotePeak(
      key, {static_cast<double>(record.peak_bytes), static_cast<double>(record.peak_blocks)});
}

void ExactReader::AddCounts(const ExactCountsRecord& record, std::string_view counts) {
  // Rare code is not worth the search for its loops and variables.
  constexpr std::int64_t kNotableCount = 1000;
  constexpr std::size_t kHeldSamples = std::size_t{1} << 17;
  if (!thread() || record.caller >= callers_.size()) return;
  const auto known = buckets_.find(record.data);
  const BucketKey key = known != buckets_.end()                     ? known->second
                        : record.data == ExactCountsRecord::kNoData ? KeyOf(kNotMemory)
                                                                    : KeyOf(kUnplaced);
  const Id path =
      tables_.code.Extend(PathOf(record.caller), image_.modules.Translate(record.frame)).path;
  Sample sample{.time_ns = image_.rank.RunTime(record.time_ns),
                .path = path,
                .bucket = tables_.buckets.Use(key),
                .flags = Sample::kCompleteStack,
                .region = region_};
  std::vector<Sample>& samples = samples_[image_.first_thread + *thread()];
  std::int64_t most = 0;
  for (std::uint64_t word = 0; recording::Take(counts, word);) {
    const std::uint64_t event = word >> ExactCountsRecord::kCountBits;
    if (event >= image_.rank.events.size()) continue;
    sample.event = image_.rank.events[event];
    sample.count = sample.weight =
        static_cast<std::int64_t>(word ^ event << ExactCountsRecord::kCountBits);
    most = std::max(most, sample.count);
    samples.push_back(sample);
    ++held_;
  }
  if (most >= kNotableCount) {
    tables_.code.CountSamples(path, most);
    if (key >= KeyOf(kFixedBucketCount)) tables_.buckets.variables().NoteAccess(key, path);
  }
  if (held_ >= kHeldSamples) Flush();
}

void ExactReader::OnRegionMark(const recording::RegionMarkRecord& record) {
  const auto region = image_.regions.find(record.region);
  region_ = region == image_.regions.end() ? -1 : std::int64_t{region->second};
}

void ExactReader::OnOther(recording::RecordType type, std::string_view body) {
  CallerRecord caller{};
  DataRecord data{};
  ExactCountsRecord counts{};
  if (type == CallerRecord::kType && recording::Take(body, caller)) {
    if (caller.id == callers_.size() && caller.parent < caller.id) {
      callers_.push_back({caller.parent, caller.frame});
    }
  } else if (type == DataRecord::kType && recording::Take(body, data)) {
    AddData(data, body);
  } else if (type == ExactCountsRecord::kType && recording::Take(body, counts)) {
    AddCounts(counts, body);
  }
}

void ExactReader::Flush() {
  PackedSamples packed;
  for (const auto& [thread, samples] : std::exchange(samples_, {})) {
    packed.Add(thread, std::span<const Sample>(samples));
  }
  held_ = 0;
  image_.write(packed);
}

}  // namespace stallprof::profile
