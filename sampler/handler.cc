// Takes the samples that a signal announces. Everything here and in SampleWriter runs with all
// signals blocked; a test follows the calls to prove that none leaves this library. The few
// functions that call through a pointer are kept out of line, so that the test can name them.
#include <bit>

#include "sampler/hot.h"
#include "sampler/modules.h"
#include "sampler/papi_source.h"
#include "sampler/regions.h"
#include "sampler/sample_writer.h"
#include "sampler/signals.h"
#include "sampler/system.h"
#include "sampler/thread.h"
#include "sampler/waits.h"

namespace stallprof::sampler {
namespace {

// A killed thread's totals are this much out of date at most.
std::uint64_t ClockIntervalNs(std::uint64_t age_ns) {
  return std::clamp<std::uint64_t>(age_ns / 16, 100'000'000, 1'000'000'000);
}

// While a hook holds the ring, the events that it causes must not fill the kernel's buffer.
[[gnu::noinline]] void DropOwnEvents(ThreadState& state, RingAccess& ring) {
  PerfRecord record;
  for (PerfSource& source : PerfSourcesOf(state)) {
    const std::uint64_t head = source.config() == nullptr ? 0 : source.head();
    while (head != 0 && source.tail() < head) {
      const std::uint64_t end = source.ReadAt(source.tail(), record);
      if (record.header.type != PERF_RECORD_SAMPLE || !IsSamplerCode(record.sample.ip)) break;
      source.ReleaseUpTo(end);
    }
  }
  SkipOwnPapiEvents(state, ring);
}

// The kernel hands a thread its own signals first, so ours may only have come before the one that
// the program was woken by.
[[gnu::noinline]] bool AloneInterruptedCall(const ucontext_t& context) {
  if (!CounterMayInterrupt() || SystemCallResult(context) != -EINTR || !JustLeftKernel(context)) {
    return false;
  }
  std::uint64_t pending = 0;
  Syscall(SYS_rt_sigpending, &pending, sizeof pending);
  return (pending & ~KernelMask(context.uc_sigmask) & ~SignalBit(kSampleSignal)) == 0;
}

[[gnu::noinline]] void TakeBackRing(ThreadState& state, const ucontext_t& context) {
  unwind::Registers interrupted;
  unwind::LoadSignalContext(context, interrupted);
  state.TakeBackRing(interrupted.values[unwind::kStackPointer]);
}

// Shares what a signal cost among the perf sources that had samples for it, one bit for each.
[[gnu::noinline]] void PacePerfSources(RingAccess& ring, std::uint32_t sources,
                                       std::uint64_t cost_ns) {
  const std::uint64_t each_ns = cost_ns / std::popcount(sources);
  for (; sources != 0; sources &= sources - 1) {
    const std::size_t index = std::countr_zero(sources);
    if (const std::uint64_t period = ring.state().perf_sources[index].Spend(each_ns)) {
      RestartSource(ring, index, period);
    }
  }
}

struct Interruption {
  ThreadState& state;
  const siginfo_t& info;
  const ucontext_t& context;
  std::uint64_t now_ns;
};

STALLPROF_HOT_CODE [[gnu::noinline]] void SampleOnOwnStack(void* argument) {
  const auto& [state, info, context, now_ns] = *static_cast<const Interruption*>(argument);
  if (state.holder != 0) TakeBackRing(state, context);
  RingAccess ring(state);
  // The time is the sampler's own, and the hook counts it.
  if (!ring) return DropOwnEvents(state, ring);
  state.own_time.BeginSample();
  const bool has_perf = process.has_perf_sources;
  RegionCounters* counters =
      has_perf && state.regions != nullptr ? state.regions->IdleCounters() : nullptr;
  if (counters != nullptr) counters->Suspend(state);
  SampleWriter writer(ring, context, now_ns);
  const bool from_timer = CpuTimer::Sent(info) && state.timer.config() != nullptr;
  if (UsesPapi()) writer.TakePapiSamples(from_timer || state.timer.config() == nullptr);
  if (from_timer) writer.TakeTimerSample(info);
  const std::uint32_t signalling = has_perf ? writer.DrainPerfSources() : 0;
  if (now_ns - state.clock_recorded_ns > ClockIntervalNs(now_ns - state.start_ns)) {
    RecordOwnClock(ring, now_ns, /*ended=*/false);
  }
  const std::uint64_t delivery_ns = from_timer || signalling == 0
                                        ? process.config.signal_ns
                                        : state.own_time.PerfDeliveryNs(writer.perf_lag_ns());
  const std::uint64_t cost_ns = state.own_time.EndSample(Now() - now_ns, delivery_ns);
  if (from_timer) {
    state.timer.Spend(cost_ns);
  } else if (signalling != 0) {
    PacePerfSources(ring, signalling, cost_ns);
  }
  if (counters != nullptr) counters->Resume(state);
  if (UsesPapi()) SkipOwnPapiEvents(state, ring);
}

}  // namespace

STALLPROF_HOT_CODE void TakeSamples(const siginfo_t& info, const ucontext_t& context) {
  if (!CpuTimer::Sent(info) && AloneInterruptedCall(context)) sample_interrupted = true;
  ThreadState* state = current_thread;
  if (state == nullptr) return;
  state->PrefetchRest();
  Prefetch(const_cast<const bool*>(process.sampling));
  state->path.PrefetchRules();
  Interruption interruption{*state, info, context, Now()};
  if (!IsSampling()) return;
  // The signal may have come on a small stack of the program's. Ours has room near its top, and is
  // in the cache.
  const auto top = reinterpret_cast<std::uintptr_t>(state) - ThreadState::kHandlerStackBytes;
  if (top - reinterpret_cast<std::uintptr_t>(&interruption) < ThreadState::kSignalStackBytes / 2) {
    return SampleOnOwnStack(&interruption);
  }
  CallOnStack(state->handler_stack_top(), SampleOnOwnStack, &interruption);
}

}  // namespace stallprof::sampler
