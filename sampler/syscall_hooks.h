// The uses of `syscall` that wait or give up a descriptor. C++'s futures, latches and atomic waits
// block that way, as do Rust's locks; libuv closes that way.
#pragma once

#include <linux/futex.h>
#include <sys/syscall.h>

namespace stallprof::sampler {

// `second` is the call's second argument.
inline bool IsFollowedSyscall(long number, long second) {
  const int command = static_cast<int>(second) & FUTEX_CMD_MASK;
  switch (static_cast<int>(number)) {
    case SYS_futex:
      return command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET;
#ifdef SYS_dup2
    case SYS_dup2:
#endif
    case SYS_dup3:
    case SYS_close:
    case SYS_close_range:
      return true;
    default:
      return false;
  }
}

long FollowSyscall(long number, long a, long b, long c, long d, long e, long f);

}  // namespace stallprof::sampler
