// Sleeps, and waits for other threads, other processes and events.
#include <fcntl.h>
#include <sys/file.h>
#include <sys/wait.h>
#include <unistd.h>

#include "sampler/next.h"
#include "sampler/symbols.h"
#include "sampler/timed_hook.h"
#include "sampler/waits.h"

namespace stallprof::sampler {
namespace {

// For the calls that signal(7) lists as never restarted, and those that the C library builds on
// them.
long Persist(const HookedCall& hooked) {
  return CounterMayInterrupt() ? DespiteSamples(hooked) : hooked();
}

template <std::size_t kTimeout>
long Poll(const HookedCall& hooked) {
  return hooked.Int(kTimeout) == 0 ? Persist(hooked) : WaitDespiteSamples(hooked);
}

template <std::size_t kOptions>
long WaitForChild(const HookedCall& hooked) {
  return (hooked.Int(kOptions) & WNOHANG) != 0 ? hooked() : Wait(hooked);
}

long Control(const HookedCall& hooked) {
  return hooked.Int(1) == F_SETLKW || hooked.Int(1) == F_OFD_SETLKW ? Wait(hooked) : hooked();
}

long LockFile(const HookedCall& hooked) {
  return (hooked.Int(1) & (LOCK_NB | LOCK_UN)) == 0 ? Wait(hooked) : hooked();
}

long LockSection(const HookedCall& hooked) {
  return hooked.Int(1) == F_LOCK ? Wait(hooked) : hooked();
}

}  // namespace

constinit thread_local volatile bool sample_interrupted = false;

long Wait(const HookedCall& hooked) { return TimeWait(hooked.operation, hooked.caller, hooked); }

long WaitDespiteSamples(const HookedCall& hooked) {
  return TimeWait(hooked.operation, hooked.caller, [&hooked] { return Persist(hooked); });
}

STALLPROF_TIMED_HOOK(clock_nanosleep, kSleep, WaitDespiteSamples)
STALLPROF_TIMED_HOOK(nanosleep, kSleep, WaitDespiteSamples)
STALLPROF_TIMED_HOOK(sleep, kSleep, WaitDespiteSamples)
STALLPROF_TIMED_HOOK(thrd_sleep, kSleep, WaitDespiteSamples)
STALLPROF_TIMED_HOOK(usleep, kSleep, WaitDespiteSamples)

STALLPROF_TIMED_HOOK(epoll_pwait, kCondition, Poll<3>)
STALLPROF_TIMED_HOOK(epoll_pwait2, kCondition, WaitDespiteSamples)
STALLPROF_TIMED_HOOK(epoll_wait, kCondition, Poll<3>)
STALLPROF_TIMED_HOOK(poll, kCondition, Poll<2>)
STALLPROF_TIMED_HOOK_AS(__poll_chk, poll, kCondition, Poll<2>)
STALLPROF_TIMED_HOOK(ppoll, kCondition, WaitDespiteSamples)
STALLPROF_TIMED_HOOK_AS(__ppoll_chk, ppoll, kCondition, WaitDespiteSamples)
STALLPROF_TIMED_HOOK(pselect, kCondition, WaitDespiteSamples)
STALLPROF_TIMED_HOOK(select, kCondition, WaitDespiteSamples)
STALLPROF_TIMED_HOOK(msgrcv, kCondition, WaitDespiteSamples)
STALLPROF_TIMED_HOOK(msgsnd, kCondition, WaitDespiteSamples)
STALLPROF_TIMED_HOOK(semop, kCondition, WaitDespiteSamples)
STALLPROF_TIMED_HOOK(semtimedop, kCondition, WaitDespiteSamples)
STALLPROF_TIMED_HOOK(pause, kCondition, WaitDespiteSamples)
STALLPROF_TIMED_HOOK(sigsuspend, kCondition, WaitDespiteSamples)

STALLPROF_TIMED_HOOK(wait, kCondition, Wait)
STALLPROF_TIMED_HOOK(wait3, kCondition, WaitForChild<1>)
STALLPROF_TIMED_HOOK(wait4, kCondition, WaitForChild<2>)
STALLPROF_TIMED_HOOK(waitid, kCondition, WaitForChild<3>)
STALLPROF_TIMED_HOOK(waitpid, kCondition, WaitForChild<2>)
STALLPROF_TIMED_HOOK(system, kCondition, Wait)

STALLPROF_TIMED_HOOK(fcntl, kLock, Control)
STALLPROF_TIMED_HOOK_AS(fcntl64, fcntl, kLock, Control)
STALLPROF_TIMED_HOOK(flock, kLock, LockFile)
STALLPROF_TIMED_HOOK(lockf, kLock, LockSection)
STALLPROF_TIMED_HOOK_AS(lockf64, lockf, kLock, LockSection)

STALLPROF_TIMED_HOOK(pthread_barrier_wait, kCondition, Wait)
STALLPROF_TIMED_HOOK(pthread_join, kCondition, Wait)
STALLPROF_TIMED_HOOK(pthread_timedjoin_np, kCondition, Wait)
STALLPROF_TIMED_HOOK(pthread_clockjoin_np, kCondition, Wait)
STALLPROF_TIMED_HOOK(thrd_join, kCondition, Wait)
STALLPROF_TIMED_HOOK(cnd_wait, kCondition, Wait)
STALLPROF_TIMED_HOOK(cnd_timedwait, kCondition, Wait)
STALLPROF_TIMED_HOOK(pthread_cond_clockwait, kCondition, Wait)
STALLPROF_TIMED_HOOK(pthread_cond_wait, kCondition, Wait)
STALLPROF_TIMED_HOOK(pthread_cond_timedwait, kCondition, Wait)

#if defined(__x86_64__)
// Condition variables had another layout before glibc 2.3.2, and a library that was linked without
// libpthread still gets that one. So the two hooks above take the newer version alone.
#define STALLPROF_OLD_CONDITION_HOOK(symbol)                                                   \
  STALLPROF_HOOK long Versioned_##symbol(STALLPROF_WORDS) {                                    \
    static constinit std::atomic<void*> next = nullptr;                                        \
    if (next == nullptr) next = FindOldVersion(Next().last_permanent_module, #symbol).address; \
    return reinterpret_cast<WordFunction*>(next.load())(a, b, c, d, e, f);                     \
  }                                                                                            \
  asm(".symver Versioned_" #symbol ", " #symbol "@GLIBC_2.2.5");                               \
  asm(".symver " #symbol ", " #symbol "@@@GLIBC_2.3.2");
STALLPROF_OLD_CONDITION_HOOK(pthread_cond_wait)
STALLPROF_OLD_CONDITION_HOOK(pthread_cond_timedwait)
#endif

}  // namespace stallprof::sampler
