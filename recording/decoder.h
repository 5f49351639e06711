// Reads a process's recording as typed records with whole call paths.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <cstring>
#include <filesystem>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "recording/file.h"
#include "recording/records.h"

namespace stallprof::recording {

struct SiteRecord;

struct CallPath {
  std::span<const Frame> frames;  // Outermost first.
  bool complete;
};

struct ThreadStorage {
  std::uint64_t thread_pointer = 0;  // 0 if it was not recorded.
  std::vector<ThreadBlock> blocks;
};

struct DecodedSample {
  SampleRecord record;
  std::optional<MemoryAccess> access;
  FirstLanes first_lanes;                 // Zeros if they were not recorded.
  std::optional<RegistersArm> registers;  // Those of x86-64 fill the first half.
  CallPath path;                          // Never empty.
  std::span<const LargeFrame> large_frames;
  const ThreadStorage* storage = nullptr;
};

// Records arrive in order within a stream, but streams take turns by the second: a module or a
// block may be used by one stream before another announces it.
class RecordVisitor {
 public:
  virtual ~RecordVisitor() = default;

  virtual void OnStream(const StreamRecord& /*record*/) {}
  virtual void OnProcessStart(const ProcessStartRecord& /*record*/) {}
  virtual void OnThreadStart(const ThreadStartRecord& /*record*/) {}
  virtual void OnThreadClock(const ThreadClockRecord& /*record*/) {}
  virtual void OnPaused(const PausedRecord& /*record*/) {}
  virtual void OnModule(const ModuleRecord& /*record*/, std::string_view /*path*/) {}
  virtual void OnSample(const DecodedSample& /*sample*/) {}
  virtual void OnAllocation(const AllocationRecord& /*record*/, const CallPath& /*path*/) {}
  virtual void OnRelease(const ReleaseRecord& /*record*/) {}
  virtual void OnFileMapping(const FileMappingRecord& /*record*/, std::string_view /*path*/) {}
  virtual void OnCounts(const CountsRecord& /*record*/, std::span<const std::uint64_t> /*counts*/) {
  }
  virtual void OnRegionMark(const RegionMarkRecord& /*record*/) {}
  virtual void OnRegion(const RegionRecord& /*record*/, std::span<const std::uint64_t> /*readings*/,
                        std::string_view /*name*/) {}
  virtual void OnDataName(const DataNameRecord& /*record*/, std::string_view /*name*/) {}
  virtual void OnValue(const ValueRecord& /*record*/, std::string_view /*name*/) {}
  virtual void OnLoss(const LossRecord& /*record*/) {}
  virtual void OnProcessEnd(const ProcessEndRecord& /*record*/) {}
  virtual void OnSite(const SiteRecord& /*record*/, const CallPath& /*path*/) {}
  // The other records of call_records.h, and those of unknown types. See Take.
  virtual void OnOther(RecordType /*type*/, std::string_view /*body*/) {}
};

// Takes a record, or a part of one, off the front of `bytes`. False if they are too few.
template <typename Plain>
bool Take(std::string_view& bytes, Plain& value) {
  if (bytes.size() < sizeof value) return false;
  std::memcpy(&value, bytes.data(), sizeof value);
  bytes.remove_prefix(sizeof value);
  return true;
}

// Stops after `max_chunks`, so that two passes over a file that
// is still growing can see the same records; `max_chunks` is then set to the number read. `kept`
// is as for ReadChunks.
absl::StatusOr<FileEnd> Decode(const std::filesystem::path& path, RecordVisitor& visitor,
                               std::size_t& max_chunks, std::string* kept = nullptr);

}  // namespace stallprof::recording
