#pragma once

#include <ctime>

namespace stallprof::kernels {

inline double SecondsOn(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return static_cast<double>(now.tv_sec) + 1e-9 * static_cast<double>(now.tv_nsec);
}

inline double CpuSeconds() { return SecondsOn(CLOCK_THREAD_CPUTIME_ID); }

}  // namespace stallprof::kernels
