// The tree of an image's call paths, which stays bounded however long the program runs.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <vector>

#include "recording/exact_counts.h"

namespace stallprof::simulate {

class Callers {
 public:
  using Id = std::uint32_t;

  // A recursion comes back to an earlier path, once that has every call site of the longer one.
  // Totals with callees so stay exact.
  Id Child(Id parent, recording::Frame call);

  // From now on a new path keeps only its last few calls, which are enough to name a bucket.
  void StopGrowing() { is_full_ = true; }
  bool is_full() const { return is_full_; }

  std::vector<recording::Frame> FramesOf(Id id) const;  // Outermost first.
  const std::vector<recording::CallerRecord>& records() const { return records_; }

 private:
  Id Add(Id parent, recording::Frame call);
  Id Make(Id parent, recording::Frame call);

  std::vector<recording::CallerRecord> records_{recording::CallerRecord::kRoots};
  absl::flat_hash_map<std::pair<Id, recording::Frame>, Id> children_;
  absl::flat_hash_map<std::pair<Id, recording::Frame>, Id> nodes_;  // Those that are just that.
  bool is_full_ = false;
};

}  // namespace stallprof::simulate
