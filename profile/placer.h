// Joins the data addresses of one image's samples to buckets.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "profile/bucket_table.h"
#include "profile/code_table.h"
#include "profile/heap.h"
#include "profile/large_frames.h"
#include "profile/model.h"
#include "profile/pending_sample.h"
#include "profile/process_log.h"
#include "recording/decoder.h"
#include "recording/launch.h"

namespace stallprof::profile {

// What the samples themselves tell of where an image's threads keep their data.
struct ThreadMemory {
  LargeFrames large_frames;
  absl::flat_hash_map<std::uint32_t, recording::ThreadStorage> storage;  // By thread.

  // For each sample as it is read, once its access is known.
  void Observe(const recording::DecodedSample& recorded, PendingSample& pending);
};

class Placer {
 public:
  Placer(const recording::Launch& launch, const ProcessLog& log, const ModuleMap& modules,
         Heap& heap, ThreadMemory& threads, CodeTable& code, BucketTable& buckets);

  // Sets each sample's bucket and offset. Estimates draw on the whole batch, which is in order of
  // time.
  void Place(std::span<PendingSample> batch);

  // How much memory a bucket spans in this image; 0 if that is unknown.
  double BytesOf(BucketKey bucket) const;

 private:
  struct Placement {
    BucketKey bucket = KeyOf(kUnplaced);
    std::optional<std::uint64_t> start;  // Of the block or variable.
    bool estimated = false;
    bool hit_witness = false;
    std::vector<BucketKey> mixed;
    std::uint64_t block_bytes = 0;  // Of a heap block with a `start`.
  };

  struct StackUse {
    std::uint64_t low;
    std::uint64_t first_ns;
    std::uint64_t last_ns;
  };

  Placement Locate(std::uint64_t address, const PendingSample& pending);
  Placement Locate(PendingSample& pending);
  Placement InVariable(Id module, const binary::Variable& symbol, std::uint64_t address,
                       std::uint64_t bias, bool is_thread_local, const PendingSample& pending);
  std::optional<Placement> LocateStatic(std::uint64_t address, const PendingSample& pending);
  std::optional<Placement> LocateThreadLocal(std::uint64_t address, const PendingSample& pending);
  std::optional<Placement> LocateInFrame(std::uint64_t address, const PendingSample& pending);
  bool LocateStack(std::uint64_t address, std::uint64_t time_ns);
  void FindFields(std::span<PendingSample> batch, const std::vector<Placement>& placements);
  void ResolveMixtures(std::span<PendingSample> batch, const std::vector<Placement>& placements);

  const ModuleMap& modules_;
  Heap& heap_;
  ThreadMemory& threads_;
  CodeTable& code_;
  BucketTable& buckets_;
  std::uint64_t page_bytes_;
  std::map<std::uint64_t, StackUse> stacks_;  // By their high end.
  absl::flat_hash_map<BucketKey, double> bytes_;
};

}  // namespace stallprof::profile
