// What the sampler has cost one thread: the part that it could time, and estimates of the rest.
// Used by whoever holds the thread's ring.
#pragma once

#include <algorithm>
#include <cstdint>

#include "sampler/system.h"

namespace stallprof::sampler {

class OwnTime {
 public:
  std::uint64_t measured_ns() const { return measured_ns_; }
  std::uint64_t estimated_ns() const { return estimated_ns_; }

  void AddTimed(std::uint64_t cpu_ns) { measured_ns_ += cpu_ns; }
  // A span that is long enough to be a lost time slice is left out.
  void AddWallTime(std::uint64_t wall_ns) { AddTimed(wall_ns < kSlowNs ? wall_ns : 0); }
  void AddEstimated(std::uint64_t cost_ns) { estimated_ns_ += cost_ns; }

  // After a sample that seemed slow, the next is timed by the CPU clock, which is a system call.
  void BeginSample() { began_cpu_ns_ = was_slow_ ? ReadClock(CLOCK_THREAD_CPUTIME_ID) : 0; }

  // Returns the sample's whole cost.
  std::uint64_t EndSample(std::uint64_t wall_ns, std::uint64_t delivery_ns) {
    was_slow_ = wall_ns >= kSlowNs;
    std::uint64_t cost_ns = was_slow_ ? 0 : wall_ns;
    if (began_cpu_ns_ != 0) cost_ns = ReadClock(CLOCK_THREAD_CPUTIME_ID) - began_cpu_ns_;
    measured_ns_ += cost_ns;
    estimated_ns_ += delivery_ns;
    return cost_ns + delivery_ns;
  }

  // The kernel stamps a perf sample in the middle of its work. From there to the handler is
  // `lag_ns`; the interrupt's entry and the return from the signal take about half as long again.
  std::uint64_t PerfDeliveryNs(std::uint64_t lag_ns) {
    if (lag_ns < kSlowNs / 2) last_lag_ns_ = lag_ns;
    return last_lag_ns_ + last_lag_ns_ / 2;
  }

 private:
  static constexpr std::uint64_t kSlowNs = 500'000;

  std::uint64_t measured_ns_;
  std::uint64_t estimated_ns_;
  std::uint64_t began_cpu_ns_;
  std::uint64_t last_lag_ns_;
  bool was_slow_;
};

}  // namespace stallprof::sampler
