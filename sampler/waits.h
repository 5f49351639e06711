// Times a wait, and keeps a counter's signal from cutting it short.
//
// A counter that overflows in the last instructions before a system call interrupts a little later,
// inside it. Most calls then restart by themselves, but sleeps and waits for events never do. They
// have only just begun, so starting them again with the same timeout is right.
#pragma once

#include <atomic>
#include <cerrno>

#include "sampler/calls.h"
#include "sampler/perf_source.h"
#include "sampler/process.h"

namespace stallprof::sampler {

inline bool CounterMayInterrupt() {
  return HasCounterSignals() || process.config.papi_counter_overflows;
}

// Set by the handler when a sample has made a system call fail with EINTR.
extern constinit thread_local volatile bool sample_interrupted
    __attribute__((visibility("hidden")));

template <typename Run>
auto DespiteSamples(const Run& run) {
  const int errno_before = errno;
  while (true) {
    sample_interrupted = false;
    const auto result = run();
    if (!sample_interrupted) return result;
    errno = errno_before;
  }
}

// A wait inside another timed call is that call's way of waiting, and is not timed again.
template <typename Run>
[[gnu::always_inline]] inline auto TimeWait(const recording::Operation& operation,
                                            const void* caller, const Run& run) {
  if (IsInCall()) return run();
  Call call(operation, caller);
  const auto result = run();
  call.End();
  return result;
}

struct HookedCall;

long Wait(const HookedCall& hooked);
long WaitDespiteSamples(const HookedCall& hooked);

// Until it is set, no other thread can race for a lock.
extern constinit std::atomic<bool> has_started_thread __attribute__((visibility("hidden")));

}  // namespace stallprof::sampler
