// Writes the events of `--trace`. A launch's trace has a limit; past it, or once an event is lost,
// the whole launch stops tracing, so that what there is has no gaps. Not for the handler.
#pragma once

#include <cstdint>

#include "recording/call_records.h"
#include "recording/ticks.h"
#include "sampler/process.h"
#include "sampler/system.h"

namespace stallprof::sampler {

struct ThreadState;

[[gnu::always_inline]] inline std::uint64_t Ticks() {
  return process.config.has_cpu_ticks ? recording::ReadCpuTicks() : Now();
}

// Only while IsSampling.
inline bool HasOpenTrace() {
  return process.config.trace_limit_bytes != 0 &&
         process.segment->trace_stopped.load(std::memory_order_relaxed) == 0;
}

// `allowance_bytes` is the part of the limit that the thread has taken and not yet used.
void WriteTraceEvent(ThreadState& state, std::uint64_t& allowance_bytes,
                     const recording::CallRecord& record, const recording::Link* link);

}  // namespace stallprof::sampler
