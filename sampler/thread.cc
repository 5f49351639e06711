#include "sampler/thread.h"

#include <sys/mman.h>
#include <sys/prctl.h>

#include <climits>
#include <new>

#include "sampler/modules.h"
#include "sampler/next.h"
#include "sampler/openmp/openmp_thread.h"
#include "sampler/papi_source.h"
#include "sampler/regions.h"
#include "sampler/signals.h"
#include "sampler/system.h"
#include "sampler/thread_calls.h"
#include "sampler/trace.h"

namespace stallprof::sampler {
namespace {

using recording::kMaxRings;

constexpr std::uint32_t kWholeImage = 0;  // As the thread of a ThreadClockRecord.

constexpr std::size_t kGuardBytes = std::size_t{64} * 1024;  // The largest page.

constinit std::array<std::atomic<bool>, kMaxRings> state_in_use{};
constinit std::array<std::atomic<ThreadState*>, kMaxRings> states{};
pthread_key_t exit_key;

ThreadState* NewState(std::size_t index) {
  constexpr std::size_t kBelow =
      kGuardBytes + ThreadState::kSignalStackBytes + ThreadState::kHandlerStackBytes;
  std::byte* memory = MapMemory(kBelow + sizeof(ThreadState));
  if (memory == nullptr) return nullptr;
  Syscall(SYS_mprotect, memory, kGuardBytes, PROT_NONE);
  auto* state = new (memory + kBelow) ThreadState;  // Leaves the large arrays untouched.
  state->index = index;
  state->patience_ns = 100'000'000;
  state->blocks.Reset(Now(), process.config.budget_ppm);
  return state;
}

// A second mapping of the segment, grown until it reaches the ring and then cut down to it. Unlike
// shmat, this still works after the process has changed its user.
std::byte* MapRing(std::size_t index) {
  const std::size_t offset = recording::RingOffset(process.config, index);
  std::byte* copy = AsMapping(
      Syscall(SYS_mremap, process.segment, 0, offset + process.config.ring_bytes, MREMAP_MAYMOVE));
  if (copy == nullptr) return nullptr;
  Syscall(SYS_munmap, copy, offset);
  return copy + offset;
}

bool ClaimRing(ThreadState& state) {
  const SharedRing fresh = ClaimSharedRing();
  if (fresh.data == nullptr) return false;
  if (state.ring.data() != nullptr) {  // The parent's, from before a fork.
    Syscall(SYS_munmap, state.ring.data(), process.config.ring_bytes);
  }
  state.ring = recording::RingWriter(fresh.control, fresh.data, process.config.ring_bytes);
  state.ring_serial = process.serial;
  state.path.ForgetPrevious();
  if (state.calls != nullptr) state.calls->Forget();
  state.openmp = nullptr;  // Its memory stays, for a region that the fork was in.
  return true;
}

void StartSource(ThreadState& state, std::size_t index, RingAccess& ring, std::uint64_t period) {
  using recording::LossRecord;
  const recording::SourceConfig& config = process.config.sources[index];
  LossRecord loss{LossRecord::kSourceFailed, 0, 1};
  if (config.kind != recording::SourceConfig::kCpuTimer) {
    PerfSource& source = state.perf_sources[index];
    if (config.counted != 0) state.group_enabled_ns[config.group] = 0;
    loss.error = source.Start(config, state.tid, state.keeps_descriptors, period);
    if (loss.error == 0) {
      loss = {LossRecord::kRegionsUncounted, static_cast<std::uint32_t>(source.descriptor_error()),
              1};
    }
  } else if (state.timer.config() == nullptr) {
    loss.error = state.timer.Start(config, state.tid);
  }
  if (loss.error != 0 && ring) ring.Write(loss);
}

void RecordPauses(RingAccess& ring, const ThreadState& state, std::uint64_t now_ns) {
  const std::uint64_t total_ns = process.segment->pause.TotalNs(now_ns);
  if (total_ns <= state.paused_before_ns) return;
  ring.Write(
      recording::PausedRecord{state.tid, total_ns - state.paused_before_ns, state.paused_cpu_ns});
}

ThreadState* TakeSpareState() {
  for (std::size_t index = 0; index < kMaxRings; ++index) {
    if (state_in_use[index].load(std::memory_order_relaxed) || state_in_use[index].exchange(true)) {
      continue;
    }
    if (states[index] == nullptr) states[index] = NewState(index);
    ThreadState* state = states[index];
    if (state != nullptr && (state->ring_serial == process.serial || ClaimRing(*state))) {
      return state;
    }
    state_in_use[index] = false;
    break;
  }
  return nullptr;
}

void OnThreadExit(void* value) {
  auto& state = *static_cast<ThreadState*>(value);
  if (current_thread != &state || !IsSampling()) return;
  // Waits for the last round, so that the program's own destructors are sampled.
  if (++state.destructor_rounds < PTHREAD_DESTRUCTOR_ITERATIONS) {
    next_functions.setspecific(exit_key, &state);
    return;
  }
  if (state.regions != nullptr) state.regions->Finish();
  current_thread = nullptr;
  std::atomic_signal_fence(std::memory_order_seq_cst);
  state.TakeBackRing(state.stack.high - 1);  // A cancellation may have cut a hook short.
  if (state.openmp != nullptr) state.openmp->Finish();
  if (state.calls != nullptr) state.calls->Finish();
  EndPapiThread(state);
  StopSources(state);
  RemoveSignalStack(state.signal_stack());
  {
    RingAccess ring(state);
    RecordOwnClock(ring, Now(), /*ended=*/true);
  }
  state.tid = 0;
  state.stack = {};
  ReleaseThreadState(state);
}

}  // namespace

constinit thread_local ThreadState* current_thread = nullptr;

stack_t ThreadState::signal_stack() {
  return {reinterpret_cast<std::byte*>(this) - kHandlerStackBytes - kSignalStackBytes, 0,
          kSignalStackBytes};
}

[[gnu::noinline]] void ThreadState::TakeBackRing(std::uintptr_t sp) {
  const auto is_on_stack = [this](std::uintptr_t at) { return at > stack.low && at < stack.high; };
  if (!is_on_stack(holder) || !is_on_stack(sp) ||
      (holder >= sp && reinterpret_cast<const RingAccess*>(holder)->state_ == this)) {
    return;
  }
  ring.DropUncommitted();
  path.ForgetPrevious();
  holder = 0;
}

STALLPROF_HOT_CODE RingAccess::RingAccess(ThreadState* state, bool borrowed)
    : state_(state), borrowed_(borrowed) {
  const auto here = reinterpret_cast<std::uintptr_t>(this);
  if (state != nullptr && state->holder != 0) state->TakeBackRing(here);
  std::atomic_signal_fence(std::memory_order_seq_cst);
  if (state != nullptr && state->holder == 0) {
    state->holder = here;
  } else {
    state_ = nullptr;
  }
  std::atomic_signal_fence(std::memory_order_seq_cst);
}

RingAccess RingAccess::ForHook() {
  if (!IsSampling()) return {nullptr, false};
  if (current_thread != nullptr) return {current_thread, false};
  return {TakeSpareState(), true};
}

STALLPROF_HOT_CODE RingAccess::~RingAccess() {
  if (state_ == nullptr) return;
  std::atomic_signal_fence(std::memory_order_seq_cst);
  state_->holder = 0;
  if (borrowed_) ReleaseThreadState(*state_);
}

void RingAccess::AwaitRoom(std::uint64_t& patience_ns) {
  constexpr timespec kNap{0, 100'000};
  while (patience_ns != 0 && state_->ring.IsCrowded()) {
    const std::uint64_t since_ns = Now();
    WakeLauncher();
    Syscall(SYS_nanosleep, &kNap, nullptr);
    patience_ns -= std::min(patience_ns, Now() - since_ns);
  }
}

void RecordLoss(recording::LossRecord::Cause cause) {
  if (RingAccess ring = RingAccess::ForHook()) {
    ring.Write(recording::LossRecord{cause, 0, 1}, {}, recording::RingWriter::Priority::kBulk);
  }
}

bool PrepareThreads() {
  PreparePerfSources();
  return next_functions.key_create != nullptr &&
         next_functions.key_create(&exit_key, OnThreadExit) == 0;
}

SharedRing ClaimSharedRing() {
  recording::SegmentHeader& segment = *process.segment;
  const std::uint64_t owner =
      recording::MakeRingOwner(process.serial, process.visible_to_launcher ? process.pid : 0);
  for (std::uint32_t index = 0; index < process.config.ring_count; ++index) {
    recording::RingControl& control = segment.rings[index];
    std::uint64_t free = 0;
    if (control.owner.load(std::memory_order_relaxed) != 0 ||
        !control.owner.compare_exchange_strong(free, owner)) {
      continue;
    }
    std::uint32_t in_use = segment.rings_in_use.load();
    while (in_use <= index && !segment.rings_in_use.compare_exchange_weak(in_use, index + 1)) {
    }
    // The launcher frees the rings of ended processes when it wakes.
    if (index % 64 == 63) WakeLauncher();
    return {&control, MapRing(index)};
  }
  return {};
}

ThreadState* AcquireThreadState() {
  ThreadState* state = TakeSpareState();
  if (state == nullptr) ++process.segment->threads_without_ring;
  return state;
}

void ReleaseThreadState(ThreadState& state) {
  state_in_use[state.index].store(false, std::memory_order_release);
}

void StartThread(ThreadState& state, StackBounds stack) {
  const auto tid = static_cast<std::uint32_t>(Syscall(SYS_gettid));
  const recording::CpuClocks clocks = ReadCpuClocks(0);
  state.stack = stack;
  state.holder = 0;
  state.own_time = {};
  state.clock_recorded_ns = 0;
  state.destructor_rounds = 0;
  state.sources_parked = false;
  state.keeps_descriptors = false;
  state.marked_region = 0;
  state.start_ns = Now();
  state.start_ticks = Ticks();
  state.path.grafting() = {};
  state.paused_before_ns = process.segment->pause.TotalNs(state.start_ns);
  state.paused_cpu_ns = 0;
  state.earned_cpu_ns = clocks.total_ns;
  // A new thread's clocks start at zero, and what it used so far is its own.
  const bool after_exec = tid == process.pid;
  const recording::ThreadStartRecord start{state.start_ns, tid, stack.low, stack.high,
                                           after_exec ? clocks : recording::CpuClocks{}};
  if (!RingAccess(state).Write(start)) {
    ++process.segment->threads_without_ring;
    return ReleaseThreadState(state);
  }
  if (RingAccess ring(state); ring) RecordThreadStorage(ring);
  state.tid = tid;
  next_functions.setspecific(exit_key, &state);
  InstallSignalStack(state.signal_stack());
  UnblockSampleSignal();
  current_thread = &state;
  StartSources(state);
}

void StartSources(ThreadState& state) {
  RingAccess ring(state);
  for (std::size_t i = 0; i < process.config.source_count; ++i) StartSource(state, i, ring, 0);
  StartPapi(state, ring);
}

void RestartSource(RingAccess& ring, std::size_t index, std::uint64_t period) {
  PerfSource& source = ring.state().perf_sources[index];
  if (period == 0) period = source.period();
  source.Stop();
  StartSource(ring.state(), index, ring, period);
}

void StopSources(ThreadState& state) {
  state.timer.Stop();
  for (PerfSource& source : PerfSourcesOf(state)) source.Stop();
  StopPapi(state);
}

void RecordOwnClock(RingAccess& ring, std::uint64_t now_ns, bool ended) {
  ThreadState& state = ring.state();
  recording::ThreadClockRecord record{now_ns, state.tid, ended ? 1U : 0U, ReadCpuClocks(0),
                                      state.own_time.measured_ns()};
  record.estimated_ns = state.own_time.estimated_ns();
  Syscall(SYS_prctl, PR_GET_NAME, record.name.data());
  if (ring.Write(record)) state.clock_recorded_ns = now_ns;
  RecordPauses(ring, state, now_ns);
}

void RecordAllThreadClocks() {
  if (!IsSampling() || IsUnknownChild()) return;
  RingAccess ring = RingAccess::ForHook();
  if (!ring) return;
  const std::uint64_t now_ns = Now();
  if (current_thread != nullptr) {
    RecordPapiCounts(ring);
    RecordOwnClock(ring, now_ns, /*ended=*/false);
  }
  for (std::size_t index = 0; index < kMaxRings; ++index) {
    const ThreadState* state = state_in_use[index] ? states[index].load() : nullptr;
    const std::uint32_t tid = state == nullptr || state == current_thread ? 0 : state->tid.load();
    if (tid == 0) continue;
    ring.Write(recording::ThreadClockRecord{now_ns,
                                            tid,
                                            0,
                                            ReadCpuClocks(tid),
                                            state->own_time.measured_ns(),
                                            {},
                                            state->own_time.estimated_ns()});
    RecordPauses(ring, *state, now_ns);
  }
  const std::uint64_t image_ns = ReadClock(CLOCK_PROCESS_CPUTIME_ID) - process.start_cpu_ns;
  ring.Write(recording::ThreadClockRecord{now_ns, kWholeImage, 0, {image_ns}});
}

void SilenceAllThreads() {
  if (current_thread != nullptr) StopSources(*current_thread);
  for (std::size_t index = 0; index < kMaxRings; ++index) {
    ThreadState* state = state_in_use[index] ? states[index].load() : nullptr;
    if (state != nullptr && state->tid != 0) state->timer.Silence();
  }
}

ParentThread ForgetParentThreads() {
  ThreadState* const own = current_thread;
  current_thread = nullptr;
  // A fork from a signal handler may return into a hook, or be running on our signal stack.
  const bool own_is_needed =
      own != nullptr && (own->holder != 0 || !RemoveSignalStack(own->signal_stack()));
  // The child's thread gets regions of its own, since these are read as it enters them.
  const Regions* const regions = own == nullptr ? nullptr : std::exchange(own->regions, nullptr);
  for (std::size_t index = 0; index < kMaxRings; ++index) {
    ThreadState* state = state_in_use[index] ? states[index].load() : nullptr;
    if (state == nullptr) continue;
    // A child inherits neither timers nor the mappings of perf events.
    state->timer = {};
    for (PerfSource& source : PerfSourcesOf(*state)) source.Forget();
    if (state->regions != nullptr) state->regions->Forget();
    state->tid = 0;
    if (state == own && own_is_needed) continue;
    state->holder = 0;
    ReleaseThreadState(*state);
  }
  return {own == nullptr ? StackBounds{} : own->stack, regions};
}

}  // namespace stallprof::sampler
