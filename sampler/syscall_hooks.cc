#include "sampler/syscall_hooks.h"

#include "sampler/files.h"
#include "sampler/next.h"
#include "sampler/waits.h"

namespace stallprof::sampler {

long FollowSyscall(long number, long a, long b, long c, long d, long e, long f) {
  static constexpr recording::Operation kFutex{recording::CallKind::kCondition, {"futex"}};
  const auto run = [=] { return Next().syscall(number, a, b, c, d, e, f); };
  const int call = static_cast<int>(number);
  if (call == SYS_futex) return TimeWait(kFutex, __builtin_return_address(0), run);
  const auto first = static_cast<unsigned>(call == SYS_close || call == SYS_close_range ? a : b);
  const auto last = static_cast<unsigned>(call == SYS_close ? a : b);
  ForgetDescriptors(first, last);
  const long result = run();
  ForgetDescriptors(first, last);
  return result;
}

}  // namespace stallprof::sampler
