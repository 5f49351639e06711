#include "sampler/system.h"

#include <sys/mman.h>
#include <sys/uio.h>

#include <algorithm>
#include <cerrno>
#include <csignal>

#include "sampler/hot.h"
#include "sampler/symbols.h"

namespace stallprof::sampler {
namespace {

STALLPROF_HOT_DATA int (*vdso_clock_gettime)(clockid_t, timespec*) = nullptr;
STALLPROF_HOT_DATA long (*vdso_getcpu)(unsigned*, unsigned*, void*) = nullptr;

// The kernel's numbering of a thread's clocks, from include/linux/posix-timers.h.
enum class CpuClock : unsigned { kAllTicks = 0, kUserTicks = 1, kExact = 2 };

std::uint64_t ReadCpuClock(std::uint32_t tid, CpuClock clock) {
  constexpr unsigned kPerThread = 4;
  return ReadClock(static_cast<clockid_t>((~tid << 3) | kPerThread | static_cast<unsigned>(clock)));
}

}  // namespace

std::byte* MapMemory(std::size_t bytes) {
  std::byte* memory = AsMapping(Syscall(SYS_mmap, nullptr, bytes, PROT_READ | PROT_WRITE,
                                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  // One touched byte would otherwise cost a huge page where those are always on.
  if (memory != nullptr) Syscall(SYS_madvise, memory, bytes, MADV_NOHUGEPAGE);
  return memory;
}

void FindVdsoFunctions() {
  Bind(vdso_clock_gettime, FindInVdso(kVdsoClockFunction));
  Bind(vdso_getcpu, FindInVdso(kVdsoCpuFunction));
}

STALLPROF_HOT_CODE [[gnu::noinline]] std::uint32_t CurrentCpu() {
  unsigned cpu = 0;
  if (vdso_getcpu != nullptr) {
    vdso_getcpu(&cpu, nullptr, nullptr);
  } else {
    Syscall(SYS_getcpu, &cpu, nullptr, nullptr);
  }
  return cpu;
}

STALLPROF_HOT_CODE [[gnu::noinline]] std::uint64_t ReadClock(clockid_t clock) {
  timespec time{};
  if (vdso_clock_gettime != nullptr) {
    vdso_clock_gettime(clock, &time);
  } else {
    Syscall(SYS_clock_gettime, clock, &time);
  }
  return static_cast<std::uint64_t>(time.tv_sec) * 1'000'000'000 + time.tv_nsec;
}

recording::CpuClocks ReadTickClocks(std::uint32_t tid) {
  const std::uint64_t user_ns = ReadCpuClock(tid, CpuClock::kUserTicks);
  return {0, user_ns, std::max(user_ns, ReadCpuClock(tid, CpuClock::kAllTicks)) - user_ns};
}

recording::CpuClocks ReadCpuClocks(std::uint32_t tid) {
  recording::CpuClocks clocks = ReadTickClocks(tid);
  clocks.total_ns = ReadCpuClock(tid, CpuClock::kExact);
  return clocks;
}

bool IsReadable(std::uint64_t address) {
  // The kernel copies the mask in before it rejects the operation.
  return Syscall(SYS_rt_sigprocmask, -1, address, nullptr, sizeof address) == -EINVAL;
}

bool CopySafely(void* to, std::uint64_t from, std::size_t bytes) {
  const iovec local{to, bytes};
  const iovec remote{reinterpret_cast<void*>(from), bytes};
  return Syscall(SYS_process_vm_readv, Syscall(SYS_gettid), &local, 1, &remote, 1, 0) ==
         static_cast<long>(bytes);
}

char* AppendNumber(char* to, std::uint64_t value, unsigned base) {
  char* end = to;
  do {
    *end++ = "0123456789abcdef"[value % base];
    value /= base;
  } while (value != 0);
  std::reverse(to, end);
  *end = '\0';
  return end;
}

char* AppendText(char* to, const char* text) {
  while ((*to = *text++) != '\0') ++to;
  return to;
}

}  // namespace stallprof::sampler
