// The signal calls, wrapped so that the program cannot see, block or reset the sampler's signal.
// signals.h explains the proxy. All are safe in a handler and in a child of vfork.
#include <array>
#include <cerrno>

#include "sampler/next.h"
#include "sampler/process.h"
#include "sampler/signals.h"
#include "sampler/system.h"
#include "sampler/thread.h"
#include "sampler/waits.h"

namespace stallprof::sampler {
namespace {

constexpr std::uint64_t kSampleBit = SignalBit(kSampleSignal);
constexpr std::uint64_t kProxyBit = SignalBit(kProxySignal);

// For each signal, what the proxy means in the mask of its action.
std::array<std::uint8_t, NSIG> action_meanings;

std::uint8_t MeaningOf(const sigset_t& mask) {
  return ((KernelMask(mask) & kSampleBit) != 0 ? kMeansSample : 0) |
         ((KernelMask(mask) & kProxyBit) != 0 ? kMeansProxy : 0);
}

void SetBits(sigset_t& mask, bool sample, bool proxy) {
  KernelMask(mask) = (KernelMask(mask) & ~(kSampleBit | kProxyBit)) | (sample ? kSampleBit : 0) |
                     (proxy ? kProxyBit : 0);
}

void ShowToProgram(sigset_t& real, std::uint8_t meaning) {
  if ((KernelMask(real) & kProxyBit) == 0) return;
  SetBits(real, (meaning & kMeansSample) != 0 || (KernelMask(real) & kSampleBit) != 0,
          (meaning & kMeansProxy) != 0);
}

int ChangeMask(int (*change)(int, const sigset_t*, sigset_t*), int how, const sigset_t* asked,
               sigset_t* previous) {
  if (!HandlerIsInstalled()) return change(how, asked, previous);
  const std::uint8_t meaning_before = proxy_meaning;
  const std::uint8_t meaning_asked = asked == nullptr ? 0 : MeaningOf(*asked);
  sigset_t real{};
  if (asked != nullptr) {
    real = *asked;
    const std::uint8_t left = how == SIG_UNBLOCK ? meaning_before & ~meaning_asked : meaning_asked;
    if (how == SIG_UNBLOCK) {
      SetBits(real, (meaning_asked & kMeansSample) != 0, meaning_asked != 0 && left == 0);
    } else {
      SetBits(real, false, left != 0);
    }
    // Before the call, since a pending signal arrives inside it.
    if (left != 0) proxy_meaning = how == SIG_BLOCK ? left | meaning_before : left;
    if (how == SIG_SETMASK || (KernelMask(real) & kSampleBit) != 0) Unpark();
  }
  sigset_t before{};
  const int result = change(how, asked == nullptr ? nullptr : &real, &before);
  if (result != 0) {
    proxy_meaning = meaning_before;
    return result;
  }
  if (how != SIG_SETMASK && meaning_asked != 0 && (KernelMask(before) & kProxyBit) == 0) {
    proxy_meaning = how == SIG_BLOCK ? meaning_asked : std::uint8_t{kMeansBoth};
  }
  if (previous != nullptr) {
    ShowToProgram(before, meaning_before);
    KernelMask(*previous) = KernelMask(before);
  }
  return 0;
}

bool IsShared(int number) {
  return number == kSampleSignal && HandlerIsInstalled() && !(IsSampling() && IsUnknownChild());
}

sighandler_t SetSharedHandler(sighandler_t handler, unsigned flags) {
  struct sigaction action {};
  action.sa_handler = handler;
  action.sa_flags = static_cast<int>(flags);
  ExchangeProgramAction(&action, &action);
  return action.sa_handler;
}

sighandler_t SetBsdHandler(int number, sighandler_t handler) {
  return IsShared(number) && handler != SIG_ERR ? SetSharedHandler(handler, SA_RESTART)
                                                : Next().signal(number, handler);
}

sighandler_t SetSystemVHandler(int number, sighandler_t handler) {
  return IsShared(number) && handler != SIG_ERR
             ? SetSharedHandler(handler, SA_RESETHAND | SA_NODEFER)
             : Next().sysv_signal(number, handler);
}

bool WaitsForShared(const sigset_t* awaited) {
  return HandlerIsInstalled() && (KernelMask(*awaited) & kSampleBit) != 0;
}

int WaitForSignal(const sigset_t* awaited, siginfo_t* info, const timespec* timeout) {
  if (!WaitsForShared(awaited)) {
    return DespiteSamples([&] { return Next().sigtimedwait(awaited, info, timeout); });
  }
  siginfo_t received{};
  int number = 0;
  do {
    number = Next().sigtimedwait(awaited, &received, timeout);
  } while (number == kSampleSignal && IsSampleSignal(received));
  if (number > 0 && info != nullptr) *info = received;
  if (number == kSampleSignal && current_thread != nullptr && current_thread->sources_parked) {
    Unpark();
    Syscall(SYS_rt_sigprocmask, SIG_UNBLOCK, &kSampleBit, nullptr, sizeof kSampleBit);
  }
  return number;
}

int WaitForNumber(const sigset_t* awaited, int* number) {
  if (!WaitsForShared(awaited)) return Next().sigwait(awaited, number);
  int received = 0;
  do {
    received = WaitForSignal(awaited, nullptr, nullptr);
  } while (received < 0 && errno == EINTR);
  if (received < 0) return errno;
  *number = received;
  return 0;
}

}  // namespace

STALLPROF_HOOK int sigaction(int number, const struct sigaction* action,
                             struct sigaction* previous) noexcept {
  if (IsShared(number)) {
    ExchangeProgramAction(action, previous);
    return 0;
  }
  if (!HandlerIsInstalled() || number <= 0 || number >= NSIG) {
    return Next().sigaction(number, action, previous);
  }
  // A handler that blocks every signal while it works is still sampled, unless it runs on an
  // alternate stack, which it may then have sized for one signal frame.
  const std::uint8_t meaning_before = action_meanings[number];
  const std::uint8_t meaning = action == nullptr ? 0 : MeaningOf(action->sa_mask);
  struct sigaction real {};
  if (meaning != 0) {
    real = *action;
    SetBits(real.sa_mask, (meaning & kMeansSample) != 0 && (real.sa_flags & SA_ONSTACK) != 0, true);
  }
  const int result = Next().sigaction(number, meaning != 0 ? &real : action, previous);
  if (result != 0) return result;
  if (meaning != 0) action_meanings[number] = meaning;
  if (previous != nullptr && meaning_before != 0) ShowToProgram(previous->sa_mask, meaning_before);
  return 0;
}

STALLPROF_HOOK sighandler_t signal(int number, sighandler_t handler) noexcept {
  return SetBsdHandler(number, handler);
}

STALLPROF_HOOK sighandler_t bsd_signal(int number, sighandler_t handler) noexcept {
  return SetBsdHandler(number, handler);
}

STALLPROF_HOOK sighandler_t sysv_signal(int number, sighandler_t handler) noexcept {
  return SetSystemVHandler(number, handler);
}

// What signal() becomes under a strict -std=c11.
STALLPROF_HOOK sighandler_t __sysv_signal(int number, sighandler_t handler) noexcept {
  return SetSystemVHandler(number, handler);
}

STALLPROF_HOOK sighandler_t sigset(int number, sighandler_t handler) noexcept {
  if (!IsShared(number)) return Next().sigset(number, handler);
  struct sigaction before {};
  ExchangeProgramAction(nullptr, &before);
  if (handler != SIG_HOLD) SetSharedHandler(handler, 0);
  sigset_t mask{};
  KernelMask(mask) = kSampleBit;
  ChangeMask(Next().sigprocmask, handler == SIG_HOLD ? SIG_BLOCK : SIG_UNBLOCK, &mask, &mask);
  return (KernelMask(mask) & kSampleBit) != 0 ? SIG_HOLD : before.sa_handler;
}

STALLPROF_HOOK int pthread_sigmask(int how, const sigset_t* asked, sigset_t* previous) noexcept {
  return ChangeMask(Next().pthread_sigmask, how, asked, previous);
}

STALLPROF_HOOK int sigprocmask(int how, const sigset_t* asked, sigset_t* previous) noexcept {
  return ChangeMask(Next().sigprocmask, how, asked, previous);
}

STALLPROF_HOOK int sigtimedwait(const sigset_t* awaited, siginfo_t* info, const timespec* timeout) {
  static constexpr recording::Operation kWait{recording::CallKind::kCondition, {"sigtimedwait"}};
  return TimeWait(kWait, __builtin_return_address(0),
                  [=] { return WaitForSignal(awaited, info, timeout); });
}

STALLPROF_HOOK int sigwaitinfo(const sigset_t* awaited, siginfo_t* info) {
  static constexpr recording::Operation kWait{recording::CallKind::kCondition, {"sigwaitinfo"}};
  return TimeWait(kWait, __builtin_return_address(0),
                  [=] { return WaitForSignal(awaited, info, nullptr); });
}

STALLPROF_HOOK int sigwait(const sigset_t* awaited, int* number) {
  static constexpr recording::Operation kWait{recording::CallKind::kCondition, {"sigwait"}};
  return TimeWait(kWait, __builtin_return_address(0),
                  [=] { return WaitForNumber(awaited, number); });
}

// Hides the sampler's stack, and puts it back when the program drops its own.
STALLPROF_HOOK int sigaltstack(const stack_t* stack, stack_t* previous) noexcept {
  const bool disables = stack != nullptr && (stack->ss_flags & SS_DISABLE) != 0;
  if (stack != nullptr && !disables && IsShared(kSampleSignal)) AvoidProgramStacks();
  const int result = Next().sigaltstack(stack, previous);
  if (result != 0 || current_thread == nullptr) return result;
  const stack_t own = current_thread->signal_stack();
  if (previous != nullptr && previous->ss_sp == own.ss_sp) *previous = {nullptr, SS_DISABLE, 0};
  if (disables) InstallSignalStack(own);
  return 0;
}

}  // namespace stallprof::sampler
