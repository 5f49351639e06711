// The functions that the hooks pass their calls on to.
#pragma once

#include <link.h>
#include <malloc.h>
#include <pthread.h>
#include <spawn.h>
#include <sys/mman.h>
#include <threads.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>

namespace stallprof::sampler {

// Finds the functions, then frees: `free` may be the first hook that a program calls.
void FreeAfterBinding(void* block);

struct NextFunctions {
  void* (*malloc)(std::size_t);
  void (*free)(void*) = FreeAfterBinding;
  void* (*calloc)(std::size_t, std::size_t);
  void* (*realloc)(void*, std::size_t);
  void* (*aligned_alloc)(std::size_t, std::size_t);
  void* (*memalign)(std::size_t, std::size_t);
  int (*posix_memalign)(void**, std::size_t, std::size_t);
  void* (*valloc)(std::size_t);
  void* (*pvalloc)(std::size_t);
  void* (*mmap)(void*, std::size_t, int, int, int, off_t);
  void* (*mremap)(void*, std::size_t, std::size_t, int, ...);
  int (*munmap)(void*, std::size_t);

  int (*pthread_create)(pthread_t*, const pthread_attr_t*, void* (*)(void*), void*);
  int (*thrd_create)(thrd_t*, thrd_start_t, void*);
  pid_t (*fork_without_handlers)();  // _Fork, from glibc 2.34.

  std::size_t (*confstr)(int, char*, std::size_t);
  int (*prctl)(int, long, long, long, long);
  long (*syscall)(long, long, long, long, long, long, long);

  int (*execve)(const char*, char* const*, char* const*);
  int (*execvpe)(const char*, char* const*, char* const*);
  int (*fexecve)(int, char* const*, char* const*);
  using Spawn = int(pid_t*, const char*, const posix_spawn_file_actions_t*,
                    const posix_spawnattr_t*, char* const*, char* const*);
  Spawn* posix_spawn;
  Spawn* posix_spawnp;

  int (*sigaction)(int, const struct sigaction*, struct sigaction*);
  sighandler_t (*signal)(int, sighandler_t);
  sighandler_t (*sysv_signal)(int, sighandler_t);
  sighandler_t (*sigset)(int, sighandler_t);
  int (*pthread_sigmask)(int, const sigset_t*, sigset_t*);
  int (*sigprocmask)(int, const sigset_t*, sigset_t*);
  int (*sigtimedwait)(const sigset_t*, siginfo_t*, const timespec*);
  int (*sigwait)(const sigset_t*, int*);
  int (*sigaltstack)(const stack_t*, stack_t*);

  // The C library's own, for the sampler's use.
  int (*libc_sigaction)(int, const struct sigaction*, struct sigaction*);
  int (*key_create)(pthread_key_t*, void (*)(void*));
  int (*setspecific)(pthread_key_t, const void*);
  int (*attr_init)(pthread_attr_t*);
  int (*attr_getstacksize)(const pthread_attr_t*, std::size_t*);
  int (*find_object)(void*, void*);  // _dl_find_object, from glibc 2.35.

  const link_map* last_permanent_module;  // Libraries after it can be unloaded.
  const link_map* allocator_module;
  // A sanitizer tells the loader's blocks from leaks by who called malloc, so hooks must not
  // come between them.
  bool allocator_is_sanitizer;
  bool bound;
};

// For fast paths that cannot be reached before a call to Next().
extern constinit NextFunctions next_functions __attribute__((visibility("hidden")));

void BindNextFunctions();

// The first call comes before the program has a second thread, since starting one allocates.
inline const NextFunctions& Next() {
  if (!next_functions.bound) BindNextFunctions();
  return next_functions;
}

// In new_hooks.cc.
void BindOperatorNew();
// In fortran_hooks.cc.
void BindFortran();

}  // namespace stallprof::sampler
