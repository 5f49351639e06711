// The CPU's own counter of time, which is read in a third of the time that the clock takes.
#pragma once

#include <cstdint>

namespace stallprof::recording {

#if defined(__x86_64__)
// If the kernel keeps time by this source, it has found it steady and alike on all cores.
constexpr const char* kCpuClockSource = "tsc";
inline std::uint64_t ReadCpuTicks() { return __builtin_ia32_rdtsc(); }
#elif defined(__aarch64__)
constexpr const char* kCpuClockSource = "arch_sys_counter";
inline std::uint64_t ReadCpuTicks() {
  std::uint64_t ticks = 0;
  asm volatile("mrs %0, cntvct_el0" : "=r"(ticks));
  return ticks;
}
#endif

}  // namespace stallprof::recording
