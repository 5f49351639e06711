// Starts sampling each thread and child that the program creates.
#include <linux/futex.h>

#include "sampler/next.h"
#include "sampler/openmp/runtimes.h"
#include "sampler/process.h"
#include "sampler/signals.h"
#include "sampler/system.h"
#include "sampler/thread.h"
#include "sampler/waits.h"

namespace stallprof::sampler {
namespace {

std::size_t StackBytes(const pthread_attr_t* attributes) {
  pthread_attr_t defaults;
  if (attributes == nullptr) next_functions.attr_init(&defaults);
  std::size_t bytes = 0;
  next_functions.attr_getstacksize(attributes == nullptr ? &defaults : attributes, &bytes);
  return bytes;
}

bool OpensEvents() { return process.has_perf_sources || UsesPapi(); }

[[gnu::noinline]] void EnterThread(ThreadState& state) {
  // The C library keeps a thread's descriptor at the top of its stack.
  const auto high = static_cast<std::uint64_t>(pthread_self());
  proxy_meaning = state.proxy_meaning;
  StartThread(state, {high - state.stack_bytes, high});
  ++state.starts;
  if (OpensEvents()) Syscall(SYS_futex, &state.starts, FUTEX_WAKE_PRIVATE, 1);
}

// Ends in a tail call, which leaves no frame of ours under the program's. It serves C11 threads
// too, whose int comes back in the same register.
void* RunThread(void* handed_over) {
  auto& state = *static_cast<ThreadState*>(handed_over);
  void* (*const routine)(void*) = state.routine;
  void* const argument = state.argument;
  EnterThread(state);
  return routine(argument);
}

// `create` takes a routine and its argument, and returns 0 if it made a thread.
template <typename Create>
int CreateThread(const pthread_attr_t* attributes, void* (*routine)(void*), void* argument,
                 Create create) {
  StartProcess(environ);  // A library's constructor may get here before ours has run.
  has_started_thread = true;
  ThreadState* state = IsSampling() ? AcquireThreadState() : nullptr;
  if (state == nullptr) return create(routine, argument);
  NoteUnseenRuntime(reinterpret_cast<const void*>(routine));
  state->routine = routine;
  state->argument = argument;
  state->stack_bytes = StackBytes(attributes);
  state->proxy_meaning = proxy_meaning;
  const std::uint32_t starts = state->starts;
  const int error = create(RunThread, state);
  if (error != 0) ReleaseThreadState(*state);
  // Opening an event takes a descriptor for a moment, which must not be the one that this thread's
  // next open() or dup2() counts on.
  while (error == 0 && OpensEvents() && state->starts == starts) {
    Syscall(SYS_futex, &state->starts, FUTEX_WAIT_PRIVATE, starts, nullptr);
  }
  return error;
}

template <typename To, typename From>
To* AsRoutine(From* routine) {
  return reinterpret_cast<To*>(reinterpret_cast<void (*)()>(routine));
}

}  // namespace

STALLPROF_HOOK int pthread_create(pthread_t* thread, const pthread_attr_t* attributes,
                                  void* (*routine)(void*), void* argument) noexcept {
  return CreateThread(attributes, routine, argument, [&](void* (*run)(void*), void* with) {
    return Next().pthread_create(thread, attributes, run, with);
  });
}

STALLPROF_HOOK int thrd_create(thrd_t* thread, thrd_start_t routine, void* argument) {
  static_assert(thrd_success == 0);
  return CreateThread(nullptr, AsRoutine<void*(void*)>(routine), argument,
                      [&](void* (*run)(void*), void* with) {
                        return Next().thrd_create(thread, AsRoutine<int(void*)>(run), with);
                      });
}

STALLPROF_HOOK pid_t _Fork() noexcept {
  const pid_t child = Next().fork_without_handlers();
  if (child == 0) RestartInChild();
  return child;
}

}  // namespace stallprof::sampler
