// Stops the sampler before the program installs a seccomp filter, which may kill the process for
// any system call that the program itself does not make.
#include <linux/seccomp.h>
#include <sys/prctl.h>

#include "sampler/next.h"
#include "sampler/process.h"
#include "sampler/syscall_hooks.h"
#include "sampler/system.h"

namespace stallprof::sampler {

// Both functions are variadic, and their arguments travel as these do. They end in tail calls,
// since a system call such as clone may return on another stack.
STALLPROF_HOOK int HookPrctl(int, long, long, long, long) asm("prctl");
STALLPROF_HOOK long HookSyscall(long, long, long, long, long, long, long) asm("syscall");

// A call with no filter only asks whether the kernel has seccomp.
int HookPrctl(int option, long a, long b, long c, long d) {
  if (option == PR_SET_SECCOMP && (a == SECCOMP_MODE_STRICT || b != 0)) StopForSandbox();
  return Next().prctl(option, a, b, c, d);
}

long HookSyscall(long number, long a, long b, long c, long d, long e, long f) {
  const auto operation = static_cast<unsigned>(a);
  if (number == SYS_seccomp &&
      (operation == SECCOMP_SET_MODE_STRICT ? static_cast<unsigned>(b) == 0
                                            : operation == SECCOMP_SET_MODE_FILTER && c != 0)) {
    StopForSandbox();
  }
  if (IsFollowedSyscall(number, b)) return FollowSyscall(number, a, b, c, d, e, f);
  return Next().syscall(number, a, b, c, d, e, f);
}

}  // namespace stallprof::sampler
