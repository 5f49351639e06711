// Follows a runtime that has the OpenMP tools interface, as LLVM's and Intel's do. A runtime takes
// one tool, so one of the user's own goes first. The numbers are those of OpenMP 5.
#include <link.h>

#include <array>
#include <cstdint>
#include <cstdlib>

#include "sampler/calls.h"
#include "sampler/openmp/openmp_thread.h"
#include "sampler/openmp/operations.h"
#include "sampler/openmp/runtimes.h"
#include "sampler/symbols.h"
#include "sampler/trace.h"

namespace stallprof::sampler {
namespace {

using recording::LinkKind;
using recording::Operation;

enum Endpoint : int { kBegin = 1, kEnd = 2 };
enum Sync : int { kImplicitBarrier = 2, kTaskwait = 5, kTaskgroup = 6, kRegionBarrier = 9 };
enum Mutex : int { kCritical = 5, kAtomic = 6, kOrdered = 7 };  // The smaller ones are locks.

// The word that a runtime keeps for the tool in each region holds the Team. That in each task holds
// the wait that it was suspended in, and this bit unless the program made the task.
using Data = std::uintptr_t;
constexpr Data kIsShare = 1;

// A wait for a lock that is shorter than this, about 50 ns, is the cost of taking a free one.
constexpr std::uint64_t kFreeLockTicks = 150;

constinit thread_local std::uint64_t lock_asked_ticks = 0;

void OnParallelBegin(Data* /*task*/, const void* /*frame*/, Data* region, unsigned /*requested*/,
                     int /*flags*/, const void* caller) {
  OpenMpThread* thread = OpenMpThread::Current();
  *region =
      reinterpret_cast<Data>(thread == nullptr ? nullptr : thread->BeginRegion(caller, nullptr));
}

void OnParallelEnd(Data* /*region*/, Data* /*task*/, int /*flags*/, const void* /*caller*/) {
  if (OpenMpThread* thread = OpenMpThread::Current()) thread->EndRegion();
}

void OnImplicitTask(Endpoint endpoint, Data* region, Data* task, unsigned size, unsigned number,
                    int flags) {
  constexpr int kInitialTask = 1;
  OpenMpThread* thread = OpenMpThread::Current();
  if (thread == nullptr) return;
  if (endpoint != kBegin) return thread->EndShare();
  *task = kIsShare;
  auto* team = reinterpret_cast<Team*>(region == nullptr ? 0 : *region);
  // The program's own first task is in no region; those of a league of teams are.
  if (team == nullptr && (flags & kInitialTask) != 0) return;
  thread->BeginShare(team, static_cast<int>(number), static_cast<int>(size));
}

// Before OpenMP 5.1 the barrier at a region's end is of one kind with that at a loop's, and differs
// by its caller. Only its end says for sure, by naming no region.
void OnWait(Sync kind, Endpoint endpoint, Data* region, Data* /*task*/, const void* caller) {
  OpenMpThread* thread = OpenMpThread::Current();
  if (thread == nullptr) return;
  if (endpoint == kEnd) {
    if (kind == kImplicitBarrier && region != nullptr) thread->UndoArrival();
    thread->EndWait();
  } else if (kind == kRegionBarrier ||
             (kind == kImplicitBarrier &&
              (caller == nullptr || caller == thread->region_return_address()))) {
    thread->Arrive();
  } else {
    const Operation& for_tasks = kind == kTaskwait ? omp::kTaskwait : omp::kTaskgroup;
    thread->BeginWait(kind == kTaskwait || kind == kTaskgroup ? for_tasks : omp::kBarrier, caller);
  }
}

void OnTaskSwitch(Data* prior, int /*status*/, Data* next) {
  OpenMpThread* thread = OpenMpThread::Current();
  if (thread == nullptr || prior == nullptr || next == nullptr) return;
  *prior = (*prior & kIsShare) | reinterpret_cast<Data>(thread->SuspendWait());
  thread->SetInTask((*next & kIsShare) == 0);
  thread->ResumeWait(reinterpret_cast<Site*>(std::exchange(*next, *next & kIsShare) & ~kIsShare));
}

// A test of a lock that fails has no second event, and LLVM's runtime before version 17 reports it
// as a wait. So a wait for a lock counts only once it has ended.
void OnAcquire(Mutex kind, unsigned /*hint*/, unsigned /*implementation*/, std::uint64_t /*lock*/,
               const void* caller) {
  if (kind < kCritical) {
    lock_asked_ticks = Ticks();
  } else if (OpenMpThread* thread = OpenMpThread::Current()) {
    const Operation& exclusive = kind == kCritical ? omp::kCritical : omp::kAtomic;
    thread->BeginWait(kind == kOrdered ? omp::kOrdered : exclusive, caller);
  }
}

void OnAcquired(Mutex kind, std::uint64_t lock, const void* caller) {
  OpenMpThread* thread = OpenMpThread::Current();
  if (thread == nullptr) return;
  if (kind >= kCritical) return thread->EndWait(kind == kOrdered ? 0 : lock);
  if (!HasOpenTrace() && Ticks() - lock_asked_ticks < kFreeLockTicks) return;
  thread->AddLockCall(omp::kSetLock, caller, lock_asked_ticks, LinkKind::kAcquire, lock);
}

void OnReleased(Mutex kind, std::uint64_t lock, const void* caller) {
  OpenMpThread* thread = OpenMpThread::Current();
  if (thread == nullptr || kind == kOrdered || !HasOpenTrace()) return;
  const Operation& exclusive = kind == kCritical ? omp::kEndCritical : omp::kEndAtomic;
  thread->AddLockCall(kind < kCritical ? omp::kUnsetLock : exclusive, caller, Ticks(),
                      LinkKind::kRelease, lock);
}

int Initialize(void* (*look_up)(const char*), int /*device*/, Data* /*tool*/) {
  const auto set = reinterpret_cast<int (*)(int, void*)>(look_up("ompt_set_callback"));
  if (set == nullptr) return 0;
  set(3, reinterpret_cast<void*>(OnParallelBegin));
  set(4, reinterpret_cast<void*>(OnParallelEnd));
  set(6, reinterpret_cast<void*>(OnTaskSwitch));
  set(7, reinterpret_cast<void*>(OnImplicitTask));
  set(16, reinterpret_cast<void*>(OnWait));
  set(26, reinterpret_cast<void*>(OnAcquire));
  set(27, reinterpret_cast<void*>(OnAcquired));
  if (IsTracing()) set(17, reinterpret_cast<void*>(OnReleased));
  NoteFollowedRuntime(reinterpret_cast<const void*>(look_up));
  return 1;
}

void Finalize(Data* /*tool*/) {}

struct Tool {
  decltype(&Initialize) initialize;
  decltype(&Finalize) finalize;
  Data data;
};

constinit Tool own_tool{Initialize, Finalize};

struct Rivals {
  void* (*start_tool)(unsigned, const char*);
  bool has_thread_sanitizer;  // The runtime loads a tool for it, if it finds no other.
};

// Runs once, under the loader's lock. A runtime's own ompt_start_tool only looks for the next.
int FindRivals(dl_phdr_info* /*info*/, std::size_t /*bytes*/, void* result) {
  auto& rivals = *static_cast<Rivals*>(result);
  bool is_after_own = false;
  for (const link_map* module = _r_debug.r_map; module != nullptr; module = module->l_next) {
    rivals.has_thread_sanitizer |= FindInModule(*module, "__tsan_init").address != nullptr;
    if (is_after_own && rivals.start_tool == nullptr &&
        FindInModule(*module, "__kmpc_fork_call").address == nullptr) {
      Bind(rivals.start_tool, FindInModule(*module, "ompt_start_tool"));
    }
    is_after_own |= module == OwnModule();
  }
  return 1;
}

}  // namespace

STALLPROF_HOOK void* ompt_start_tool(unsigned version, const char* runtime) {
  Rivals rivals{};
  dl_iterate_phdr(FindRivals, &rivals);
  void* theirs = rivals.start_tool == nullptr ? nullptr : rivals.start_tool(version, runtime);
  const char* libraries = std::getenv("OMP_TOOL_LIBRARIES");
  if (theirs != nullptr || (libraries != nullptr && *libraries != '\0') ||
      rivals.has_thread_sanitizer) {
    return theirs;
  }
  StartProcess(environ);  // A library's constructor may get here before ours has run.
  return IsSampling() ? &own_tool : nullptr;
}

}  // namespace stallprof::sampler
