// Turns `-e EVENT[@RATE]` into something that this machine has agreed to sample.
#pragma once

#include <absl/status/statusor.h>
#include <linux/perf_event.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "events/machine.h"

namespace stallprof::events {

constexpr const char* kDefaultEvent = "time";

struct Event {
  std::string name;
  std::string source;              // "timer", "software" or "hardware".
  bool counts_time = false;        // In nanoseconds.
  std::uint64_t period = 0;        // 0 where the kernel adjusts it to hold a frequency.
  std::uint64_t later_period = 0;  // If not 0, the period once a thread has run for a while.
  // To be opened on each thread; their samples add up. None means a POSIX CPU-time timer.
  std::vector<perf_event_attr> attributes;
  std::string note;  // If it is sampled otherwise than was asked.
};

// An error names the cause and, on a second line, the remedy.
absl::StatusOr<Event> ResolveEvent(std::string_view text, const Machine& machine);

}  // namespace stallprof::events
