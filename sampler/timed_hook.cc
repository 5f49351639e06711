#include "sampler/timed_hook.h"

#include <cerrno>

#include "sampler/next.h"
#include "sampler/symbols.h"

namespace stallprof::sampler {
namespace {

// For a weak reference that was bound before the hook could withdraw.
long Missing(long /*a*/, long /*b*/, long /*c*/, long /*d*/, long /*e*/, long /*f*/) {
  errno = ENOSYS;
  return -1;
}

}  // namespace

NextFunction::Origin NextFunction::Search(const char* name) {
  const Symbol next = FindNextUpTo(Next().last_permanent_module, name);
  Origin origin = Origin::kNamesake;
  if (next.module != nullptr && IsLibc(*next.module)) {
    origin = Origin::kLibc;
  } else if (next.module != nullptr && LooksUpSymbols(*next.module)) {
    origin = Origin::kWrapper;
  }
  function_ = next.address != nullptr ? next.address : reinterpret_cast<void*>(&Missing);
  origin_ = origin;
  return origin;
}

void WithdrawNewerHooks() {
  if (FindInLibc("epoll_pwait2").address != nullptr) return;  // The newest, from glibc 2.35.
  static constexpr std::array<std::array<char, 28>, 9> kNames{{{"close_range"},
                                                               {"closefrom"},
                                                               {"epoll_pwait2"},
                                                               {"pthread_clockjoin_np"},
                                                               {"pthread_cond_clockwait"},
                                                               {"pthread_mutex_clocklock"},
                                                               {"pthread_rwlock_clockrdlock"},
                                                               {"pthread_rwlock_clockwrlock"},
                                                               {"sem_clockwait"}}};
  for (const auto& name : kNames) {
    if (FindNext(name.data()).address == nullptr) WithdrawExports(name.data());
  }
}

}  // namespace stallprof::sampler
