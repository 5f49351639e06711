// Follows libgomp, which has no tools interface, through the functions that GCC's code calls.
//
// Each hook is exported under libgomp's version of its name, and not as the default. So only code
// that was linked to libgomp binds to it: a weak reference and dlsym see no OpenMP that is not
// there. The hooks withdraw unless libgomp is loaded at start-up, which leaves libraries that come
// later to their own copies; and before a runtime that only imitates libgomp, which OMPT follows.
#include <array>
#include <atomic>
#include <cstdint>
#include <string_view>
#include <utility>

#include "sampler/calls.h"
#include "sampler/next.h"
#include "sampler/openmp/openmp_thread.h"
#include "sampler/openmp/operations.h"
#include "sampler/openmp/runtimes.h"
#include "sampler/symbols.h"
#include "sampler/trace.h"

// Name, version, number of arguments, and the function that does the work with its first argument.
// Arguments and results travel as words.
#define STALLPROF_GOMP_HOOKS(X)                                                     \
  X(GOMP_parallel, "GOMP_4.0", 4, Parallel, kWhole)                                 \
  X(GOMP_parallel_reductions, "GOMP_5.0", 4, Parallel, kWithReductions)             \
  X(GOMP_parallel_sections, "GOMP_4.0", 5, Parallel, kWhole)                        \
  X(GOMP_parallel_loop_static, "GOMP_4.0", 8, Parallel, kWhole)                     \
  X(GOMP_parallel_loop_dynamic, "GOMP_4.0", 8, Parallel, kWhole)                    \
  X(GOMP_parallel_loop_guided, "GOMP_4.0", 8, Parallel, kWhole)                     \
  X(GOMP_parallel_loop_runtime, "GOMP_4.0", 7, Parallel, kWhole)                    \
  X(GOMP_parallel_loop_nonmonotonic_dynamic, "GOMP_4.5", 8, Parallel, kWhole)       \
  X(GOMP_parallel_loop_nonmonotonic_guided, "GOMP_4.5", 8, Parallel, kWhole)        \
  X(GOMP_parallel_loop_nonmonotonic_runtime, "GOMP_5.0", 7, Parallel, kWhole)       \
  X(GOMP_parallel_loop_maybe_nonmonotonic_runtime, "GOMP_5.0", 7, Parallel, kWhole) \
  X(GOMP_parallel_start, "GOMP_1.0", 3, Parallel, kStart)                           \
  X(GOMP_parallel_sections_start, "GOMP_1.0", 4, Parallel, kStart)                  \
  X(GOMP_parallel_loop_static_start, "GOMP_1.0", 7, Parallel, kStart)               \
  X(GOMP_parallel_loop_dynamic_start, "GOMP_1.0", 7, Parallel, kStart)              \
  X(GOMP_parallel_loop_guided_start, "GOMP_1.0", 7, Parallel, kStart)               \
  X(GOMP_parallel_loop_runtime_start, "GOMP_1.0", 6, Parallel, kStart)              \
  X(GOMP_parallel_end, "GOMP_1.0", 0, EndParallel, kStart)                          \
  X(GOMP_barrier, "GOMP_1.0", 0, Wait, omp::kBarrier)                               \
  X(GOMP_barrier_cancel, "GOMP_4.0", 0, Wait, omp::kBarrier)                        \
  X(GOMP_loop_end, "GOMP_1.0", 0, Wait, omp::kBarrier)                              \
  X(GOMP_loop_end_cancel, "GOMP_4.0", 0, Wait, omp::kBarrier)                       \
  X(GOMP_sections_end, "GOMP_1.0", 0, Wait, omp::kBarrier)                          \
  X(GOMP_sections_end_cancel, "GOMP_4.0", 0, Wait, omp::kBarrier)                   \
  X(GOMP_workshare_task_reduction_unregister, "GOMP_5.0", 1, Wait, omp::kBarrier)   \
  X(GOMP_single_copy_start, "GOMP_1.0", 0, AwaitCopy, omp::kBarrier)                \
  X(GOMP_single_copy_end, "GOMP_1.0", 1, Wait, omp::kBarrier)                       \
  X(GOMP_ordered_start, "GOMP_1.0", 0, Wait, omp::kOrdered)                         \
  X(GOMP_taskwait, "GOMP_2.0", 0, Wait, omp::kTaskwait)                             \
  X(GOMP_taskwait_depend, "GOMP_5.0", 1, Wait, omp::kTaskwait)                      \
  X(GOMP_taskgroup_end, "GOMP_4.0", 0, Wait, omp::kTaskgroup)                       \
  X(GOMP_task, "GOMP_2.0", 10, MakeTasks, nullptr)                                  \
  X(GOMP_taskloop, "GOMP_4.5", 11, MakeTasks, &omp::kTaskgroup)                     \
  X(GOMP_taskloop_ull, "GOMP_4.5", 11, MakeTasks, &omp::kTaskgroup)                 \
  X(GOMP_critical_start, "GOMP_1.0", 0, Acquire, omp::kCritical)                    \
  X(GOMP_critical_end, "GOMP_1.0", 0, Release, omp::kEndCritical)                   \
  X(GOMP_critical_name_start, "GOMP_1.0", 1, Acquire, omp::kCritical)               \
  X(GOMP_critical_name_end, "GOMP_1.0", 1, Release, omp::kEndCritical)              \
  X(GOMP_atomic_start, "GOMP_1.0", 0, Acquire, omp::kAtomic)                        \
  X(GOMP_atomic_end, "GOMP_1.0", 0, Release, omp::kEndAtomic)                       \
  STALLPROF_LOCK_HOOKS(X, lock)                                                     \
  STALLPROF_LOCK_HOOKS(X, lock_)                                                    \
  STALLPROF_LOCK_HOOKS(X, nest_lock)                                                \
  STALLPROF_LOCK_HOOKS(X, nest_lock_)
#define STALLPROF_LOCK_HOOKS(X, lock)                            \
  X(omp_set_##lock, "OMP_3.0", 1, SetLock, next_omp_test_##lock) \
  X(omp_test_##lock, "OMP_3.0", 1, TestLock, omp::kSetLock)      \
  X(omp_unset_##lock, "OMP_3.0", 1, Release, omp::kUnsetLock)

namespace stallprof::sampler {
namespace {

using recording::LinkKind;
using recording::Operation;
using Word = std::uintptr_t;
using Body = void (*)(void*);

struct Entry {
  std::string_view name;
  void* function;

  bool IsBound() const { return function != nullptr; }

  template <typename... Words>
  [[gnu::always_inline]] Word operator()(Words... words) const {
    return reinterpret_cast<Word (*)(Words...)>(function)(words...);
  }
};

#define STALLPROF_DECLARE(name, ...) constinit Entry next_##name{#name};
STALLPROF_GOMP_HOOKS(STALLPROF_DECLARE)

bool follows_gomp = false;
int (*get_thread_number)();
int (*get_team_size)();

// For a hook that is reached before start-up, or that could not withdraw.
[[gnu::noinline]] void BindLate(Entry& entry) {
  Next();
  if (!entry.IsBound()) entry.function = FindNext(entry.name).address;
}

struct Passage {
  const Entry& next;
  const void* caller;
};

// After a call into the runtime or the program, the thread may be the child of a fork.
bool IsStill(const OpenMpThread* thread) {
  return thread != nullptr && thread == OpenMpThread::Current();
}

void RunShare(void* argument) {
  auto& team = *static_cast<Team*>(argument);
  OpenMpThread* thread = OpenMpThread::Current();
  if (thread != nullptr) thread->BeginShare(&team, get_thread_number(), get_team_size());
  team.body(team.data);
  if (IsStill(thread)) thread->Arrive();
}

// Before GCC 4.9 the program starts a region, runs its own share, and then ends the region.
enum Form { kWhole, kWithReductions, kStart };

template <typename... Words>
Word Parallel(Form form, const Passage& call, Word body, Word data, Words... rest) {
  OpenMpThread* thread = OpenMpThread::Current();
  if (thread == nullptr) return call.next(body, data, rest...);
  if (Team* team = thread->BeginRegion(call.caller, reinterpret_cast<Body>(body))) {
    team->body = reinterpret_cast<Body>(std::exchange(body, reinterpret_cast<Word>(RunShare)));
    team->data = reinterpret_cast<void*>(std::exchange(data, reinterpret_cast<Word>(team)));
    // The runtime looks for the reductions in the first word of the data.
    team->first_word = form == kWithReductions ? *static_cast<void**>(team->data) : nullptr;
    team->is_split = form == kStart;
  }
  const Word result = call.next(body, data, rest...);
  if (!IsStill(thread)) return result;
  form == kStart ? thread->BeginShare(thread->OwnTeam(), 0, get_team_size()) : thread->EndRegion();
  return result;
}

Word EndParallel(Form /*form*/, const Passage& call) {
  OpenMpThread* thread = OpenMpThread::Current();
  // A libgomp may end a whole region by calling this itself.
  const Team* team = thread == nullptr ? nullptr : thread->OwnTeam();
  if (thread == nullptr || (team != nullptr && !team->is_split)) return call.next();
  thread->Arrive();
  call.next();
  if (IsStill(thread)) thread->EndRegion();
  return 0;
}

// Null if the wait is not timed.
OpenMpThread* BeginWait(const Operation& operation, const Passage& call) {
  OpenMpThread* thread = OpenMpThread::Current();
  return thread != nullptr && thread->BeginWait(operation, call.caller) ? thread : nullptr;
}

template <typename... Words>
Word Await(const Operation& operation, Word lock, const Passage& call, Words... words) {
  OpenMpThread* thread = BeginWait(operation, call);
  const Word result = call.next(words...);
  if (IsStill(thread)) thread->EndWait(lock);
  return result;
}

template <typename... Words>
Word Wait(const Operation& operation, const Passage& call, Words... words) {
  return Await(operation, 0, call, words...);
}

// The thread that is to run the block gets null at once, and meets the others when it has.
Word AwaitCopy(const Operation& operation, const Passage& call) {
  OpenMpThread* thread = BeginWait(operation, call);
  const Word data = call.next();
  if (IsStill(thread)) data == 0 ? thread->DropWait() : thread->EndWait();
  return data;
}

// The runtime has one lock for critical sections with no name, and one for atomic updates.
Word LockOf(const Operation& operation) {
  return &operation == &omp::kAtomic || &operation == &omp::kEndAtomic ? 1 : 2;
}
Word LockOf(const Operation& /*operation*/, Word lock) { return lock; }

template <typename... Words>
Word Acquire(const Operation& operation, const Passage& call, Words... words) {
  return Await(operation, LockOf(operation, words...), call, words...);
}

bool IsTraced() { return process.config.trace_limit_bytes != 0 && IsTracing(); }

[[gnu::noinline]] void TraceLock(const Operation& operation, const void* caller, LinkKind kind,
                                 Word lock) {
  if (OpenMpThread* thread = OpenMpThread::Current()) {
    thread->AddLockCall(operation, caller, Ticks(), kind, lock);
  }
}

template <typename... Words>
Word Release(const Operation& operation, const Passage& call, Words... words) {
  if (IsTraced())
    TraceLock(operation, call.caller, LinkKind::kRelease, LockOf(operation, words...));
  return call.next(words...);
}

// A lock that is free is taken without a look at the clock.
Word SetLock(const Entry& test, const Passage& call, Word lock) {
  if (!IsTraced() && test.IsBound() && static_cast<int>(test(lock)) != 0) return 0;
  return Acquire(omp::kSetLock, call, lock);
}

Word TestLock(const Operation& operation, const Passage& call, Word lock) {
  const Word result = call.next(lock);
  if (static_cast<int>(result) != 0 && IsTraced()) {
    TraceLock(operation, call.caller, LinkKind::kAcquire, lock);
  }
  return result;
}

// The runtime copies a task's data and knows its layout, so nothing can be added to that. Instead
// each function of tasks gets a stand-in of its own.
constexpr std::size_t kMostTaskBodies = 256;
constinit std::array<std::atomic<Body>, kMostTaskBodies> task_bodies{};

[[gnu::noinline]] void RunTask(void* data, std::size_t index) {
  const Body body = task_bodies[index].load(std::memory_order_relaxed);
  OpenMpThread* thread = OpenMpThread::Current();
  if (thread == nullptr) return body(data);
  Site* wait = thread->SuspendWait();
  const bool was_in_task = thread->SetInTask(true);
  body(data);
  if (!IsStill(thread)) return;
  thread->SetInTask(was_in_task);
  thread->ResumeWait(wait);
}

constexpr auto kStandIns = []<std::size_t... kIndex>(std::index_sequence<kIndex...>) {
  return std::array<Body, sizeof...(kIndex)>{[](void* data) { RunTask(data, kIndex); }...};
}
(std::make_index_sequence<kMostTaskBodies>());

// The body itself if all stand-ins are taken.
Body StandInFor(Body body) {
  const std::size_t first = Mix(0, reinterpret_cast<Word>(body));
  for (std::size_t step = 0; step < kMostTaskBodies; ++step) {
    const std::size_t index = (first + step) % kMostTaskBodies;
    Body held = task_bodies[index].load(std::memory_order_relaxed);
    if (held == nullptr && task_bodies[index].compare_exchange_strong(held, body)) held = body;
    if (held == body) return kStandIns[index];
  }
  return body;
}

// A loop of tasks ends in a wait for them, inside the runtime.
template <typename... Words>
Word MakeTasks(const Operation* wait, const Passage& call, Word body, Words... rest) {
  const auto stand_in = reinterpret_cast<Word>(StandInFor(reinterpret_cast<Body>(body)));
  if (wait == nullptr || stand_in == body) return call.next(stand_in, rest...);
  return Wait(*wait, call, stand_in, rest...);
}

}  // namespace

void BindGomp() {
  const link_map* runtime = FindNext("GOMP_barrier").module;
  Bind(get_thread_number, FindNext("omp_get_thread_num"));
  Bind(get_team_size, FindNext("omp_get_num_threads"));
  follows_gomp = runtime != nullptr && get_thread_number != nullptr && get_team_size != nullptr &&
                 FindInModule(*runtime, "__kmpc_fork_call").address == nullptr;
  if (follows_gomp) {
    NoteFollowedRuntime(reinterpret_cast<const void*>(get_team_size));
  } else {
    WithdrawExports("GOMP_");
    WithdrawExports("omp_");
  }
  if (runtime == nullptr) return;
#define STALLPROF_ADDRESS(name, ...) &next_##name,
  for (Entry* entry : {STALLPROF_GOMP_HOOKS(STALLPROF_ADDRESS)}) {
    entry->function = FindNext(entry->name).address;
    // A library that comes later may bring a newer runtime.
    if (!entry->IsBound()) WithdrawExports(entry->name);
  }
}

#define STALLPROF_WORDS_0(type)
#define STALLPROF_WORDS_1(type) type w1
#define STALLPROF_WORDS_3(type) type w1, type w2, type w3
#define STALLPROF_WORDS_4(type) STALLPROF_WORDS_3(type), type w4
#define STALLPROF_WORDS_5(type) STALLPROF_WORDS_4(type), type w5
#define STALLPROF_WORDS_6(type) STALLPROF_WORDS_5(type), type w6
#define STALLPROF_WORDS_7(type) STALLPROF_WORDS_6(type), type w7
#define STALLPROF_WORDS_8(type) STALLPROF_WORDS_7(type), type w8
#define STALLPROF_WORDS_10(type) STALLPROF_WORDS_8(type), type w9, type w10
#define STALLPROF_WORDS_11(type) STALLPROF_WORDS_10(type), type w11
#define STALLPROF_APPLY(function, first, second, ...) \
  function(first, second __VA_OPT__(, ) __VA_ARGS__)

#define STALLPROF_DEFINE(name, version, count, function, detail)               \
  asm(".symver StallprofHook" #name ", " #name "@" version);                   \
  STALLPROF_HOOK __attribute__((flatten))                                      \
  Word StallprofHook##name(STALLPROF_WORDS_##count(Word)) {                    \
    if (!next_##name.IsBound()) BindLate(next_##name);                         \
    if (!follows_gomp) return next_##name(STALLPROF_WORDS_##count());          \
    const Passage call{next_##name, __builtin_return_address(0)};              \
    return STALLPROF_APPLY(function, detail, call, STALLPROF_WORDS_##count()); \
  }
STALLPROF_GOMP_HOOKS(STALLPROF_DEFINE)

}  // namespace stallprof::sampler
