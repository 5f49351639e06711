#include "collect/clocks.h"

#include <ctime>
#include <fstream>
#include <string>

#include "recording/ticks.h"

namespace stallprof::collect {

std::uint64_t MonotonicNow() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return static_cast<std::uint64_t>(now.tv_sec) * 1'000'000'000 + now.tv_nsec;
}

bool HasSteadyCpuTicks() {
  std::string source;
  std::ifstream("/sys/devices/system/clocksource/clocksource0/current_clocksource") >> source;
  return source == recording::kCpuClockSource;
}

// Of a few tries, the one that was interrupted least.
recording::ClockRecord ReadBothClocks(bool has_cpu_ticks) {
  recording::ClockRecord best{MonotonicNow()};
  best.ticks = best.time_ns;
  std::uint64_t shortest = ~std::uint64_t{0};
  for (int tries = 0; has_cpu_ticks && tries < 4; ++tries) {
    const std::uint64_t before = recording::ReadCpuTicks();
    const std::uint64_t time_ns = MonotonicNow();
    const std::uint64_t span = recording::ReadCpuTicks() - before;
    if (span >= shortest) continue;
    shortest = span;
    best = {time_ns, before + span / 2};
  }
  return best;
}

}  // namespace stallprof::collect
