// The two clocks of a recording: CLOCK_MONOTONIC, and the ticks that calls are timed in.
#pragma once

#include <cstdint>

#include "recording/call_records.h"

namespace stallprof::collect {

std::uint64_t MonotonicNow();

bool HasSteadyCpuTicks();

recording::ClockRecord ReadBothClocks(bool has_cpu_ticks);

}  // namespace stallprof::collect
