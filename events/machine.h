// What this kernel and CPU allow. Tests pass in made-up machines.
#pragma once

#include <linux/perf_event.h>

#include <cstdint>
#include <functional>
#include <optional>

namespace stallprof::events {

struct Machine {
  std::uint64_t tick_ns;
  // CPU-time timers fire on the way back to user mode, so they cannot interrupt a system call.
  bool timers_are_deferred;
  std::optional<int> paranoid_level;
  std::uint64_t max_sample_rate;
  // Opens an event on the calling thread and closes it again. Returns 0 or an errno value.
  std::function<int(const perf_event_attr&)> try_open;
};

Machine ThisMachine();

// The size of one core's second-level cache, or 0 if the system does not say.
std::uint64_t L2CacheBytes();

}  // namespace stallprof::events
