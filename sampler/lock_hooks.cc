// Locks and semaphores, which are timed only when they are found taken.
//
// The surest way to find out is to try them. Where trying could change what the program sees, the
// hook looks at the lock's word instead, and misses a wait if it then loses a race for the lock.
#include <pthread.h>
#include <threads.h>

#include <cerrno>

#include "sampler/timed_hook.h"
#include "sampler/waits.h"

namespace stallprof::sampler {
namespace {

constinit NextFunction next_mutex_lock{};
constinit NextFunction next_mutex_trylock{};
constinit NextFunction next_c11_trylock{};
constinit NextFunction next_tryrdlock{};
constinit NextFunction next_trywrlock{};
constinit NextFunction next_sem_trywait{};
constinit NextFunction next_testcancel{};
constinit NextFunction next_clockrdlock{};

// A sanitizer does not check the order of locks that are tried.
[[gnu::always_inline]] inline bool MayTry(const NextFunction& lock, NextFunction& attempt,
                                          const char* name) {
  return lock.is_libc() && attempt.Bind(name) == NextFunction::Origin::kLibc;
}

int Try(const NextFunction& attempt, long lock) { return attempt.function<int(long)>()(lock); }

template <typename Word>
Word Peek(const Word& word) {
  return __atomic_load_n(&word, __ATOMIC_RELAXED);
}

// Which arguments follow the lock.
enum class Limit { kNone, kDeadline, kClockAndDeadline };

// An unsound one is an error even if the lock is free.
template <Limit kLimit>
bool HasSoundLimit(const HookedCall& hooked) {
  if (kLimit == Limit::kNone) return true;
  const bool has_clock = kLimit == Limit::kClockAndDeadline;
  const timespec* deadline = hooked.Pointer<timespec>(has_clock ? 2 : 1);
  return deadline != nullptr && deadline->tv_nsec >= 0 && deadline->tv_nsec < 1'000'000'000 &&
         (!has_clock || hooked.Int(1) == CLOCK_REALTIME || hooked.Int(1) == CLOCK_MONOTONIC);
}

// Bits of a mutex's kind. Trying a robust one that cannot be recovered leaves it locked.
constexpr int kRobustOrWithPriority = 16 | 32 | 64;
constexpr int kBetweenProcesses = 128;

[[gnu::always_inline]] inline bool IsFreeAndUnshared(const pthread_mutex_t& mutex) {
  return !has_started_thread.load(std::memory_order_relaxed) &&
         (Peek(mutex.__data.__kind) & kBetweenProcesses) == 0 && Peek(mutex.__data.__lock) == 0;
}

// With one thread glibc locks without an atomic instruction, but does not try without one.
[[gnu::always_inline]] inline bool IsWorthTrying(const pthread_mutex_t& mutex) {
  return (Peek(mutex.__data.__kind) & kRobustOrWithPriority) == 0 && !IsFreeAndUnshared(mutex);
}

template <Limit kLimit>
long LockMutex(const HookedCall& hooked) {
  if (!HasSoundLimit<kLimit>(hooked)) return hooked();
  const pthread_mutex_t& mutex = *hooked.Pointer<pthread_mutex_t>(0);
  if (!IsWorthTrying(mutex) || !MayTry(hooked.next, next_mutex_trylock, "pthread_mutex_trylock")) {
    return Peek(mutex.__data.__lock) == 0 ? hooked() : Wait(hooked);
  }
  return Try(next_mutex_trylock, hooked.words[0]) == 0 ? 0 : Wait(hooked);
}

[[gnu::noinline]] int LockMutexFor(const void* caller, pthread_mutex_t* mutex) {
  static constexpr recording::Operation kOperation{recording::CallKind::kLock,
                                                   {"pthread_mutex_lock"}};
  next_mutex_lock.Bind("pthread_mutex_lock");
  return static_cast<int>(LockMutex<Limit::kNone>(
      {kOperation, next_mutex_lock, caller, {reinterpret_cast<long>(mutex)}}));
}

long LockC11Mutex(const HookedCall& hooked) {
  static_assert(thrd_success == 0);
  if (!MayTry(hooked.next, next_c11_trylock, "mtx_trylock")) return hooked();
  return Try(next_c11_trylock, hooked.words[0]) == 0 ? 0 : Wait(hooked);
}

// Before glibc 2.30, which brought the function that is looked for, trying could lose a wake-up.
template <bool kWrites, Limit kLimit>
long LockShared(const HookedCall& hooked) {
  if (!HasSoundLimit<kLimit>(hooked)) return hooked();
  NextFunction& attempt = kWrites ? next_trywrlock : next_tryrdlock;
  if (MayTry(hooked.next, attempt,
             kWrites ? "pthread_rwlock_trywrlock" : "pthread_rwlock_tryrdlock") &&
      next_clockrdlock.Bind("pthread_rwlock_clockrdlock") == NextFunction::Origin::kLibc) {
    return Try(attempt, hooked.words[0]) == 0 ? 0 : Wait(hooked);
  }
  constexpr unsigned kWriter = 2;
  constexpr unsigned kReaders = ~7U;
  const unsigned holders = Peek(hooked.Pointer<pthread_rwlock_t>(0)->__data.__readers);
  return (holders & (kWrites ? kWriter | kReaders : kWriter)) == 0 ? hooked() : Wait(hooked);
}

// Two of the three act on a cancellation even if they need not wait.
template <Limit kLimit>
long TakeSemaphore(const HookedCall& hooked) {
  if (!HasSoundLimit<kLimit>(hooked)) return hooked();
  if (MayTry(hooked.next, next_sem_trywait, "sem_trywait") &&
      MayTry(hooked.next, next_testcancel, "pthread_testcancel")) {
    if (kLimit != Limit::kClockAndDeadline) next_testcancel.function<void()>()();
    const int errno_before = errno;
    if (Try(next_sem_trywait, hooked.words[0]) == 0) return 0;
    errno = errno_before;
  }
  return kLimit == Limit::kNone ? Wait(hooked) : WaitDespiteSamples(hooked);
}

}  // namespace

constinit std::atomic<bool> has_started_thread = false;

// Serial programs such as SQLite take a free mutex millions of times a second. Describing each call
// would cost them 1%, so those are passed straight on.
STALLPROF_HOOK int Hook_pthread_mutex_lock(pthread_mutex_t* mutex) asm("pthread_mutex_lock");
int Hook_pthread_mutex_lock(pthread_mutex_t* mutex) {
  auto* const lock = next_mutex_lock.function<int(pthread_mutex_t*)>();
  if (lock != nullptr && IsFreeAndUnshared(*mutex)) return lock(mutex);
  return LockMutexFor(__builtin_return_address(0), mutex);
}

STALLPROF_TIMED_HOOK(pthread_mutex_timedlock, kLock, LockMutex<Limit::kDeadline>)
STALLPROF_TIMED_HOOK(pthread_mutex_clocklock, kLock, LockMutex<Limit::kClockAndDeadline>)
STALLPROF_TIMED_HOOK(mtx_lock, kLock, LockC11Mutex)
STALLPROF_TIMED_HOOK(mtx_timedlock, kLock, LockC11Mutex)

STALLPROF_TIMED_HOOK(pthread_rwlock_rdlock, kLock, (LockShared<false, Limit::kNone>))
STALLPROF_TIMED_HOOK(pthread_rwlock_timedrdlock, kLock, (LockShared<false, Limit::kDeadline>))
STALLPROF_TIMED_HOOK(pthread_rwlock_clockrdlock, kLock,
                     (LockShared<false, Limit::kClockAndDeadline>))
STALLPROF_TIMED_HOOK(pthread_rwlock_wrlock, kLock, (LockShared<true, Limit::kNone>))
STALLPROF_TIMED_HOOK(pthread_rwlock_timedwrlock, kLock, (LockShared<true, Limit::kDeadline>))
STALLPROF_TIMED_HOOK(pthread_rwlock_clockwrlock, kLock,
                     (LockShared<true, Limit::kClockAndDeadline>))

STALLPROF_TIMED_HOOK(sem_wait, kCondition, TakeSemaphore<Limit::kNone>)
STALLPROF_TIMED_HOOK(sem_timedwait, kCondition, TakeSemaphore<Limit::kDeadline>)
STALLPROF_TIMED_HOOK(sem_clockwait, kCondition, TakeSemaphore<Limit::kClockAndDeadline>)

}  // namespace stallprof::sampler
