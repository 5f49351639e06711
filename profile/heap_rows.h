// What a profile holds of each process's heap. docs/heap.md says how it is estimated.
#pragma once

#include <cmath>
#include <cstdint>
#include <string>
#include <tuple>

#include "profile/table_schema.h"

namespace stallprof::profile {

struct Estimate {
  double value = 0;
  double error = 0;  // The half-width of its 95% interval.

  // For estimates from different blocks, which are independent.
  Estimate& operator+=(const Estimate& other) {
    return *this = {value + other.value, std::hypot(error, other.error)};
  }
};

// Of some blocks of one process. Those that it inherited count in `peak` alone.
struct HeapUse {
  std::int64_t tracked = 0;
  Estimate allocations;
  Estimate bytes;
  Estimate peak;
  Estimate leaked;
  std::string live;  // A curve of profile/heap_curve.h over the process's life, or empty.

  template <typename Use>
  static auto Fields(Use& u) {
    return std::tie(u.tracked, u.allocations.value, u.allocations.error, u.bytes.value,
                    u.bytes.error, u.peak.value, u.peak.error, u.leaked.value, u.leaked.error,
                    u.live);
  }
};

// All that one process got from its allocator. Its own anonymous mappings are counted apart.
struct WholeHeap {
  Id process = 0;
  std::int64_t start_ns = 0;
  std::int64_t end_ns = 0;
  std::int64_t lost_records = 0;
  bool cut_short = false;   // Tracking stopped while the process went on.
  double unseen_bytes = 0;  // A site may have left this much unfreed without one tracked block.
  double mapped_bytes = 0;  // The peak of the mappings.
  HeapUse use;
};

struct HeapSite {
  Id heap = 0;
  Id bucket = kNoId;  // None for the sum of the minor sites, which has no peak.
  Id path = kNoId;    // That allocated most.
  bool is_mapping = false;
  bool grows = false;
  Estimate at_peak;  // What it held at the whole heap's peak.
  HeapUse use;
  std::int64_t late_samples = 0;  // If it grows: in its tracked blocks, long after their birth.
};

// A site in several processes. A peak is the most that one held at a time, added up over ranks.
struct HeapTotal {
  Id bucket = kNoId;
  Id path = kNoId;
  bool is_mapping = false;
  Estimate at_peak;
  Estimate growing;  // The part of the leaked bytes in processes where they grew steadily.
  double bytes_per_second = 0;  // Of that growth.
  std::int64_t late_samples = 0;
  HeapUse use;  // Its curve spans the lives of all the processes.

  bool Grows() const { return growing.value > 0 && 2 * growing.value >= use.leaked.value; }
};

}  // namespace stallprof::profile
