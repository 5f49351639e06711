#include "sampler/next.h"

#include "sampler/openmp/runtimes.h"
#include "sampler/symbols.h"
#include "sampler/system.h"
#include "sampler/timed_hook.h"

namespace stallprof::sampler {

constinit NextFunctions next_functions{};

void FreeAfterBinding(void* block) { Next().free(block); }

void BindNextFunctions() {
  NextFunctions& next = next_functions;
#define STALLPROF_BIND(name) Bind(next.name, FindNext(#name))
  STALLPROF_BIND(malloc);
  STALLPROF_BIND(free);
  STALLPROF_BIND(calloc);
  STALLPROF_BIND(realloc);
  STALLPROF_BIND(aligned_alloc);
  STALLPROF_BIND(memalign);
  STALLPROF_BIND(posix_memalign);
  STALLPROF_BIND(valloc);
  STALLPROF_BIND(pvalloc);
  STALLPROF_BIND(mmap);
  STALLPROF_BIND(mremap);
  STALLPROF_BIND(munmap);
  STALLPROF_BIND(pthread_create);
  STALLPROF_BIND(thrd_create);
  STALLPROF_BIND(confstr);
  STALLPROF_BIND(prctl);
  STALLPROF_BIND(syscall);
  STALLPROF_BIND(execve);
  STALLPROF_BIND(execvpe);
  STALLPROF_BIND(fexecve);
  STALLPROF_BIND(posix_spawn);
  STALLPROF_BIND(posix_spawnp);
  STALLPROF_BIND(sigaction);
  STALLPROF_BIND(signal);
  STALLPROF_BIND(sysv_signal);
  STALLPROF_BIND(sigset);
  STALLPROF_BIND(pthread_sigmask);
  STALLPROF_BIND(sigprocmask);
  STALLPROF_BIND(sigtimedwait);
  STALLPROF_BIND(sigwait);
  STALLPROF_BIND(sigaltstack);
#undef STALLPROF_BIND
  Bind(next.fork_without_handlers, FindNext("_Fork"));
  Bind(next.libc_sigaction, FindInLibc("__sigaction"));
  Bind(next.key_create, FindInLibc("pthread_key_create"));
  Bind(next.setspecific, FindInLibc("pthread_setspecific"));
  Bind(next.attr_init, FindInLibc("pthread_attr_init"));
  Bind(next.attr_getstacksize, FindInLibc("pthread_attr_getstacksize"));
  Bind(next.find_object, FindInLibc("_dl_find_object"));

  for (const link_map* module = _r_debug.r_map; module != nullptr; module = module->l_next) {
    next.last_permanent_module = module;
  }
  next.allocator_module = FindNext("malloc").module;
  next.allocator_is_sanitizer =
      FindNext("__sanitizer_get_allocated_size").module == next.allocator_module;
  if (next.fork_without_handlers == nullptr) WithdrawExports("_Fork");
  BindOperatorNew();
  BindFortran();
  BindGomp();
  WithdrawNewerHooks();
  FindVdsoFunctions();
  next.bound = true;
}

}  // namespace stallprof::sampler
