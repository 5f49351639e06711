// The second pass over a recording, which streams its samples, counts and values in batches. It
// touches no catalog, so images can be read side by side.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "profile/access_finder.h"
#include "profile/call_paths.h"
#include "profile/count_table.h"
#include "profile/placer.h"
#include "profile/skid.h"
#include "profile/store_blame.h"

namespace stallprof::profile {

// Threads are indices into ProcessLog::threads. As it is read, paths are nodes of the reader's
// CallPaths, and regions are numbered as in the recording.
struct Batch {
  struct Point {
    std::optional<std::uint32_t> thread;
    std::int64_t time_ns;
    std::string name;
    double value;
  };

  std::vector<PendingSample> samples;  // In order of time, as each thread's intervals are.
  std::map<std::uint32_t, std::vector<Interval>> intervals;
  // Sums by thread and group, with the counts that no sample followed.
  std::map<std::pair<std::uint32_t, std::int64_t>, Interval> counted;
  std::vector<Point> points;
};

class SampleReader : public ThreadFollower {
 public:
  // What the image's own numbers and times are in the profile.
  struct Image {
    const recording::Launch& launch;
    const std::vector<Id>& events;
    const CountTable::Groups& groups;
    const ModuleMap& modules;
    std::int64_t clock_offset_ns;
    std::uint64_t samples;
    bool prefetches;
    std::function<void(Batch)> on_full;
    std::function<void(std::size_t)> on_progress;  // With the samples read since the last call.
  };

  SampleReader(Image image, ModuleTable& modules);

  void OnCounts(const recording::CountsRecord& record,
                std::span<const std::uint64_t> counts) override;
  void OnRegionMark(const recording::RegionMarkRecord& record) override;
  void OnSample(const recording::DecodedSample& recorded) override;
  void OnValue(const recording::ValueRecord& record, std::string_view name) override;

  // What was read since the last batch.
  Batch TakeBatch();

  CallPaths& paths() { return paths_; }
  CodeCache& code() { return code_; }
  ThreadMemory& memory() { return memory_; }
  const StoreBlame& stores() const { return stores_; }
  const StrideTable& strides() const { return accesses_.strides(); }

 private:
  struct ThreadProgress {
    std::int64_t region = 0;
    std::vector<Interval> unplaced;                              // They end at the next sample.
    absl::flat_hash_map<std::int64_t, std::int64_t> last_paths;  // By group.
  };

  std::int64_t RunTime(std::uint64_t time_ns) const {
    return static_cast<std::int64_t>(time_ns + image_.clock_offset_ns);
  }
  void Translate(std::span<const recording::Frame> frames);
  void EndIntervals(ThreadProgress& own, const PendingSample& pending);

  Image image_;
  ModuleTable& modules_;
  CodeCache code_;
  SkidMender skid_;
  AccessFinder accesses_;
  StoreBlame stores_;
  CallPaths paths_;
  ThreadMemory memory_;
  std::vector<recording::Frame> last_frames_;
  std::vector<CodeAddress> translated_;  // Of those.
  std::vector<CodeAddress> frames_;
  std::vector<bool> is_prefetched_;  // By module.
  absl::flat_hash_map<CodeAddress, int> accesses_seen_;
  std::size_t samples_read_ = 0;
  Batch batch_;
  std::map<std::uint32_t, ThreadProgress> threads_;
};

}  // namespace stallprof::profile
