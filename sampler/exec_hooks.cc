// The exec and spawn calls, which carry the sampler into the next program. They may be called in
// a child of vfork.
#include <alloca.h>

#include <cstdarg>

#include "sampler/environment.h"
#include "sampler/next.h"
#include "sampler/process.h"
#include "sampler/system.h"
#include "sampler/thread.h"

namespace stallprof::sampler {
namespace {

// Calls `start` with an environment that has the sampler in it.
template <typename Start>
int WithSampler(char* const* given, Start start) {
  if (IsSampling()) process.segment->last_exec_ns.store(Now());
  const ChildEnvironment environment(given);
  return start(environment.Build(alloca(environment.bytes() + 1)));
}

template <typename Program>
int Replace(int (*exec)(Program, char* const*, char* const*), Program program,
            char* const* arguments, char* const* given) {
  RecordAllThreadClocks();
  return WithSampler(given, [&](char* const* added) { return exec(program, arguments, added); });
}

// For the execl family: `rest` holds the arguments after `first`, up to a null.
int ReplaceFromList(int (*exec)(const char*, char* const*, char* const*), const char* program,
                    const char* first, va_list rest, bool environment_follows) {
  std::size_t count = 0;
  va_list counted;
  va_copy(counted, rest);
  for (const char* word = first; word != nullptr; word = va_arg(counted, const char*)) ++count;
  va_end(counted);
  auto** arguments = static_cast<char**>(alloca((count + 1) * sizeof(char*)));
  arguments[0] = const_cast<char*>(first);
  for (std::size_t i = 1; i <= count; ++i) arguments[i] = va_arg(rest, char*);
  return Replace(exec, program, arguments, environment_follows ? va_arg(rest, char**) : environ);
}

}  // namespace

STALLPROF_HOOK int execve(const char* path, char* const* arguments, char* const* given) noexcept {
  return Replace(Next().execve, path, arguments, given);
}

STALLPROF_HOOK int execvpe(const char* file, char* const* arguments, char* const* given) noexcept {
  return Replace(Next().execvpe, file, arguments, given);
}

STALLPROF_HOOK int fexecve(int descriptor, char* const* arguments, char* const* given) noexcept {
  return Replace(Next().fexecve, descriptor, arguments, given);
}

STALLPROF_HOOK int execv(const char* path, char* const* arguments) noexcept {
  return Replace(Next().execve, path, arguments, environ);
}

STALLPROF_HOOK int execvp(const char* file, char* const* arguments) noexcept {
  return Replace(Next().execvpe, file, arguments, environ);
}

#define STALLPROF_LIST_HOOK(name, exec, environment_follows)                                    \
  STALLPROF_HOOK int name(const char* program, const char* first, ...) noexcept {               \
    va_list rest;                                                                               \
    va_start(rest, first);                                                                      \
    const int result = ReplaceFromList(Next().exec, program, first, rest, environment_follows); \
    va_end(rest);                                                                               \
    return result;                                                                              \
  }
STALLPROF_LIST_HOOK(execl, execve, false)
STALLPROF_LIST_HOOK(execle, execve, true)
STALLPROF_LIST_HOOK(execlp, execvpe, false)

#define STALLPROF_SPAWN_HOOK(name)                                                       \
  STALLPROF_HOOK int name(                                                               \
      pid_t* pid, const char* program, const posix_spawn_file_actions_t* actions,        \
      const posix_spawnattr_t* attributes, char* const* arguments, char* const* given) { \
    return WithSampler(given, [&](char* const* added) {                                  \
      return Next().name(pid, program, actions, attributes, arguments, added);           \
    });                                                                                  \
  }
STALLPROF_SPAWN_HOOK(posix_spawn)
STALLPROF_SPAWN_HOOK(posix_spawnp)

// AddressSanitizer otherwise refuses to start behind a preloaded library.
STALLPROF_HOOK const char* __asan_default_options() { return "verify_asan_link_order=0"; }

}  // namespace stallprof::sampler
