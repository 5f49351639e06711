#include "sampler/signals.h"

#include <array>
#include <atomic>

#include "sampler/next.h"
#include "sampler/process.h"
#include "sampler/system.h"
#include "sampler/thread.h"

namespace stallprof::sampler {
namespace {

// Written in turn, so that a handler on another thread reads a whole one without a lock.
std::array<struct sigaction, 4> program_actions;
constinit std::atomic<unsigned> actions_written = 0;
constinit std::atomic<const struct sigaction*> program_action = nullptr;

constinit std::atomic<bool> program_has_stack = false;

std::uint64_t ChangeRealMask(int how, std::uint64_t mask) {
  std::uint64_t previous = 0;
  Syscall(SYS_rt_sigprocmask, how, &mask, &previous, sizeof mask);
  return previous;
}

void Park(const siginfo_t& info, ucontext_t& context) {
  ThreadState* state = IsSampling() ? current_thread : nullptr;
  if (state != nullptr && !state->sources_parked) {
    state->sources_parked = true;
    StopSources(*state);
    if (RingAccess ring(*state); ring) {
      ring.Write(recording::LossRecord{recording::LossRecord::kSignalTaken, 0, 1});
    }
  }
  // A sample that came meanwhile would make the kernel drop the signal below as a duplicate.
  const std::uint64_t shared = SignalBit(kSampleSignal);
  const timespec no_wait{};
  siginfo_t waiting{};
  while (Syscall(SYS_rt_sigtimedwait, &shared, &waiting, &no_wait, sizeof shared) > 0 &&
         IsSampleSignal(waiting)) {
  }
  KernelMask(context.uc_sigmask) |= shared;
  // The kernel lets a thread forge the sender only when it addresses itself by its own id.
  const long tid = Syscall(SYS_gettid);
  if (info.si_code == SI_TKILL) {
    Syscall(SYS_rt_tgsigqueueinfo, Syscall(SYS_getpid), tid, kSampleSignal, &info);
  } else {
    Syscall(SYS_rt_sigqueueinfo, tid, kSampleSignal, &info);
  }
}

[[gnu::noinline]] void PassToProgram(siginfo_t* info, ucontext_t* context) {
  // Our action leaves the proxy alone, so this is its state at delivery, even in sigsuspend.
  const bool proxy_blocked = (ChangeRealMask(SIG_BLOCK, 0) & SignalBit(kProxySignal)) != 0;
  if (proxy_blocked && (proxy_meaning & kMeansSample) != 0) return Park(*info, *context);
  Unpark();
  // A parked thread in sigsuspend returns to a mask in which the proxy alone must do again.
  if ((KernelMask(context->uc_sigmask) & SignalBit(kProxySignal)) != 0) {
    KernelMask(context->uc_sigmask) &= ~SignalBit(kSampleSignal);
  }
  const struct sigaction action = *program_action;
  if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN) return;
  if ((action.sa_flags & SA_RESETHAND) != 0) {
    const struct sigaction reset {};
    ExchangeProgramAction(&reset, nullptr);
  }
  std::uint64_t mask = KernelMask(context->uc_sigmask) | KernelMask(action.sa_mask);
  if ((action.sa_flags & SA_NODEFER) == 0 || (mask & SignalBit(kSampleSignal)) != 0) {
    proxy_meaning |= kMeansSample;
    mask = (mask | SignalBit(kProxySignal)) & ~SignalBit(kSampleSignal);
  }
  ChangeRealMask(SIG_SETMASK, mask);
  if ((action.sa_flags & SA_SIGINFO) != 0) {
    action.sa_sigaction(kSampleSignal, info, context);
  } else {
    action.sa_handler(kSampleSignal);
  }
}

STALLPROF_HOT_CODE void OnSignal(int /*number*/, siginfo_t* info, void* context) {
  const auto& interrupted = *static_cast<const ucontext_t*>(context);
  ThreadState::PrefetchStart(ThreadState::Above(interrupted.uc_stack));
  Prefetch(hot_data_start, kHotDataBytes);
  Prefetch(&current_thread);
  Prefetch(StackPointer(interrupted), 512);
  Prefetch(hot_code_start, hot_code_end - hot_code_start);
  if (CpuTimer::Sent(*info) || IsSampleSignal(*info)) {
    TakeSamples(*info, interrupted);
  } else {
    PassToProgram(info, static_cast<ucontext_t*>(context));
  }
}

// Samples never interrupt a system call, and can come on either stack, so where the program has a
// handler its choices stand for both.
[[gnu::noinline]] bool SetRealAction(const struct sigaction& program, struct sigaction* previous) {
  const bool has_handler = program.sa_handler != SIG_DFL && program.sa_handler != SIG_IGN;
  struct sigaction action {};
  action.sa_sigaction = OnSignal;
  action.sa_flags = SA_SIGINFO | (has_handler ? program.sa_flags & (SA_ONSTACK | SA_RESTART)
                                              : SA_RESTART | (program_has_stack ? 0 : SA_ONSTACK));
  // All, with the C library's cancellation signal: nothing may run on top of a sample.
  KernelMask(action.sa_mask) = ~SignalBit(kProxySignal);
  return next_functions.libc_sigaction != nullptr &&
         next_functions.libc_sigaction(kSampleSignal, &action, previous) == 0;
}

}  // namespace

constinit thread_local std::uint8_t proxy_meaning = kMeansBoth;

bool InstallHandler() {
  if (!SetRealAction({}, program_actions.data())) return false;
  program_action = program_actions.data();
  return true;
}

bool HandlerIsInstalled() { return program_action.load(std::memory_order_relaxed) != nullptr; }

void ExchangeProgramAction(const struct sigaction* action, struct sigaction* previous) {
  const struct sigaction before = *program_action;
  if (action != nullptr) {
    struct sigaction& slot = program_actions[++actions_written % program_actions.size()];
    slot = *action;
    program_action = &slot;
    SetRealAction(slot, nullptr);
  }
  if (previous != nullptr) *previous = before;
}

void UnblockSampleSignal() {
  const std::uint64_t mask = ChangeRealMask(SIG_BLOCK, 0);
  if ((mask & SignalBit(kSampleSignal)) == 0) return;
  proxy_meaning = (mask & SignalBit(kProxySignal)) != 0 ? kMeansBoth : kMeansSample;
  ChangeRealMask(SIG_SETMASK, (mask | SignalBit(kProxySignal)) & ~SignalBit(kSampleSignal));
}

void InstallSignalStack(const stack_t& stack) {
  stack_t current{};
  Syscall(SYS_sigaltstack, nullptr, &current);
  if ((current.ss_flags & SS_DISABLE) != 0) Syscall(SYS_sigaltstack, &stack, nullptr);
}

void AvoidProgramStacks() {
  if (!program_has_stack.exchange(true)) SetRealAction(*program_action, nullptr);
}

bool RemoveSignalStack(const stack_t& stack) {
  stack_t current{};
  Syscall(SYS_sigaltstack, nullptr, &current);
  const stack_t none{nullptr, SS_DISABLE, 0};
  return current.ss_sp != stack.ss_sp || Syscall(SYS_sigaltstack, &none, nullptr) == 0;
}

[[gnu::noinline]] bool IsSampleSignal(const siginfo_t& info) {
  return CpuTimer::Sent(info) || PerfSource::Sent(info) || (UsesPapi() && info.si_code == POLL_IN);
}

void Unpark() {
  ThreadState* state = current_thread;
  if (state == nullptr || !state->sources_parked || !IsSampling() || IsUnknownChild()) return;
  state->sources_parked = false;
  StartSources(*state);
}

}  // namespace stallprof::sampler
