#include "recording/decoder.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <cstring>
#include <vector>

#include "recording/call_records.h"

namespace stallprof::recording {
namespace {

std::string_view UpToZero(std::string_view text) { return text.substr(0, text.find('\0')); }

// A record's checksum dates from after its time in the ring, where the program could overwrite it.
// No address space is this large, and no sample stands for so long.
constexpr int kMostBits = 57;
bool IsPossible(const SampleRecord& record) { return record.weight >> kMostBits == 0; }
bool IsPossible(const SiteRecord& /*record*/) { return true; }
bool IsPossible(const AllocationRecord& record) {
  return record.bytes >> kMostBits == 0 && record.mean_log2 < kMostBits;
}

class Decoder {
 public:
  explicit Decoder(RecordVisitor& visitor) : visitor_(visitor) {}

  // False if the record contradicts its own length or its stream, or cannot be true.
  bool Decode(RecordType type, std::string_view body) {
    switch (type) {
      case RecordType::kStream:
        return Take(body, stream_) && (visitor_.OnStream(stream_), true);
      case RecordType::kProcessStart:
        return Plain(body, &RecordVisitor::OnProcessStart);
      case RecordType::kThreadStart:
        storage_.erase(stream_.id);
        return Plain(body, &RecordVisitor::OnThreadStart);
      case RecordType::kThreadStorage:
        return Storage(body);
      case RecordType::kThreadClock:
        return ThreadClock(body);
      case RecordType::kPaused:
        return Plain(body, &RecordVisitor::OnPaused);
      case RecordType::kRelease:
        return Plain(body, &RecordVisitor::OnRelease);
      case RecordType::kLoss:
        return Plain(body, &RecordVisitor::OnLoss);
      case RecordType::kProcessEnd:
        return Plain(body, &RecordVisitor::OnProcessEnd);
      case RecordType::kModule:
        return WithText(body, &RecordVisitor::OnModule);
      case RecordType::kFileMapping:
        return WithText(body, &RecordVisitor::OnFileMapping);
      case RecordType::kSample:
        return Sample(body);
      case RecordType::kAllocation:
        return WithPath(body, &RecordVisitor::OnAllocation);
      case RecordType::kCounts:
        return Counts(body);
      case RecordType::kRegionMark:
        return Plain(body, &RecordVisitor::OnRegionMark);
      case RecordType::kRegion:
        return Region(body);
      case RecordType::kDataName:
        return WithText(body, &RecordVisitor::OnDataName);
      case RecordType::kValue:
        return WithText(body, &RecordVisitor::OnValue);
      case RecordType::kSite:
        return WithPath(body, &RecordVisitor::OnSite);
      default:
        visitor_.OnOther(type, body);
        return true;
    }
  }

 private:
  template <typename Record>
  bool Plain(std::string_view body, void (RecordVisitor::*visit)(const Record&)) {
    Record record{};
    if (!Take(body, record)) return false;
    (visitor_.*visit)(record);
    return true;
  }

  template <typename Record>
  bool WithText(std::string_view body,
                void (RecordVisitor::*visit)(const Record&, std::string_view)) {
    Record record{};
    if (!Take(body, record)) return false;
    (visitor_.*visit)(record, UpToZero(body));
    return true;
  }

  bool Path(const PathDelta& delta, std::string_view added, CallPath& path) {
    std::vector<Frame>& frames = last_paths_[stream_.id];
    const std::size_t depth = std::size_t{delta.kept} + delta.added;
    if (delta.kept > frames.size() || depth == 0 || depth > kMaxFrames ||
        added.size() != delta.added * sizeof(Frame)) {
      return false;
    }
    frames.resize(depth);
    for (std::size_t i = depth; i > delta.kept; --i) Take(added, frames[i - 1]);
    path = {frames, delta.complete != 0};
    return true;
  }

  bool ThreadClock(std::string_view body) {
    ThreadClockRecord record{};
    if (body.size() < offsetof(ThreadClockRecord, estimated_ns)) return false;
    std::memcpy(&record, body.data(), std::min(body.size(), sizeof record));
    visitor_.OnThreadClock(record);
    return true;
  }

  bool Storage(std::string_view body) {
    ThreadStorageRecord record{};
    if (!Take(body, record)) return false;
    ThreadStorage& storage = storage_[stream_.id] = {record.thread_pointer};
    for (ThreadBlock block{}; Take(body, block);) storage.blocks.push_back(block);
    return true;
  }

  bool LargeFrames(std::string_view& body, DecodedSample& sample) {
    std::uint64_t count = 0;
    if (!Take(body, count) || count > body.size() / sizeof(LargeFrame)) return false;
    large_frames_.resize(count);
    for (LargeFrame& frame : large_frames_) Take(body, frame);
    sample.large_frames = large_frames_;
    return true;
  }

  bool Sample(std::string_view body) {
    DecodedSample sample{};
    if (!Take(body, sample.record) || !IsPossible(sample.record)) return false;
    const std::uint16_t flags = sample.record.flags;
    if ((flags & SampleRecord::kHasAccess) != 0 && !Take(body, sample.access.emplace())) {
      return false;
    }
    if ((flags & SampleRecord::kHasFirstLanes) != 0 && !Take(body, sample.first_lanes))
      return false;
    if ((flags & SampleRecord::kHasRegistersX86) != 0) {
      RegistersX86 registers{};
      if (!Take(body, registers)) return false;
      sample.registers = {{}, registers.flags};
      std::ranges::copy(registers.general, sample.registers->general.begin());
    }
    if ((flags & SampleRecord::kHasRegistersArm) != 0 && !Take(body, sample.registers.emplace())) {
      return false;
    }
    if ((flags & SampleRecord::kHasLargeFrames) != 0 && !LargeFrames(body, sample)) return false;
    if (!Path(sample.record.path, body, sample.path)) return false;
    if (const auto own = storage_.find(stream_.id); own != storage_.end()) {
      sample.storage = &own->second;
    }
    visitor_.OnSample(sample);
    return true;
  }

  template <typename Record>
  bool WithPath(std::string_view body,
                void (RecordVisitor::*visit)(const Record&, const CallPath&)) {
    Record record{};
    CallPath path{};
    if (!Take(body, record) || !IsPossible(record) || !Path(record.path, body, path)) return false;
    (visitor_.*visit)(record, path);
    return true;
  }

  bool TakeWords(std::string_view& body, std::size_t count) {
    if (count > body.size() / sizeof(std::uint64_t)) return false;
    words_.resize(count);
    for (std::uint64_t& word : words_) Take(body, word);
    return true;
  }

  bool Counts(std::string_view body) {
    CountsRecord record{};
    if (!Take(body, record) || !TakeWords(body, body.size() / sizeof(std::uint64_t))) return false;
    visitor_.OnCounts(record, words_);
    return true;
  }

  bool Region(std::string_view body) {
    RegionRecord record{};
    if (!Take(body, record) || !TakeWords(body, record.readings)) return false;
    visitor_.OnRegion(record, words_, UpToZero(body));
    return true;
  }

  RecordVisitor& visitor_;
  std::vector<std::uint64_t> words_;
  std::vector<LargeFrame> large_frames_;
  absl::flat_hash_map<std::uint64_t, ThreadStorage> storage_;
  StreamRecord stream_{};
  absl::flat_hash_map<std::uint64_t, std::vector<Frame>> last_paths_;
};

}  // namespace

absl::StatusOr<FileEnd> Decode(const std::filesystem::path& path, RecordVisitor& visitor,
                               std::size_t& max_chunks, std::string* kept) {
  Decoder decoder(visitor);
  bool sound = true;
  std::size_t chunks = 0;
  absl::StatusOr<FileEnd> end = ReadChunks(
      path,
      [&](std::string_view records) {
        if (chunks == max_chunks) return false;
        ++chunks;
        const bool framed = ForEachRecord(records, [&](RecordType type, std::string_view body) {
          sound = sound && decoder.Decode(type, body);
        });
        sound = sound && framed;
        return sound;
      },
      kept);
  max_chunks = chunks;
  if (end.ok() && !sound) return FileEnd::kDamaged;
  return end;
}

}  // namespace stallprof::recording
