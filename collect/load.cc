#include "collect/load.h"

#include <ctime>

#include "collect/clocks.h"
#include "os/files.h"
#include "os/procfs.h"

namespace stallprof::collect {

std::optional<recording::LoadRecord> ReadLoad(std::uint32_t pid) {
  clockid_t clock = 0;
  timespec cpu{};
  if (pid == 0 || clock_getcpuclockid(static_cast<pid_t>(pid), &clock) != 0 ||
      clock_gettime(clock, &cpu) != 0) {
    return std::nullopt;
  }
  const std::uint64_t time_ns = MonotonicNow();
  const std::optional<os::TaskStatus> status = os::Procfs().Status(static_cast<int>(pid));
  if (!status || status->has_exited) return std::nullopt;
  return recording::LoadRecord{
      .time_ns = time_ns,
      .cpu_ns = static_cast<std::uint64_t>(cpu.tv_sec * 1'000'000'000 + cpu.tv_nsec),
      .resident_bytes = status->resident_bytes,
      .minor_faults = status->minor_faults,
      .major_faults = status->major_faults,
      .free_bytes = 1024 * os::NumberField("/proc/meminfo", "MemAvailable").value_or(0)};
}

}  // namespace stallprof::collect
