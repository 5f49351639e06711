#include "events/machine.h"

#include <fmt/format.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <ctime>
#include <fstream>
#include <sstream>
#include <utility>

namespace stallprof::events {
namespace {

template <typename Number>
std::optional<Number> ReadNumber(const std::string& path) {
  Number value{};
  if (std::ifstream(path) >> value) return value;
  return std::nullopt;
}

// CONFIG_POSIX_CPU_TIMERS_TASK_WORK, which cannot be asked for, came to each architecture in turn.
bool TimersAreDeferred() {
  utsname names{};
  uname(&names);
  std::pair<int, int> version;
  char dot = 0;
  std::istringstream(names.release) >> version.first >> dot >> version.second;
  const bool is_x86 = std::string_view(names.machine) == "x86_64";
  return version >= (is_x86 ? std::pair(5, 10) : std::pair(5, 16));
}

int TryOpen(const perf_event_attr& attributes) {
  perf_event_attr stopped = attributes;
  stopped.disabled = 1;
  const long descriptor = syscall(SYS_perf_event_open, &stopped, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);
  if (descriptor < 0) return errno;
  close(static_cast<int>(descriptor));
  return 0;
}

}  // namespace

Machine ThisMachine() {
  timespec tick{};
  clock_getres(CLOCK_MONOTONIC_COARSE, &tick);
  return {
      .tick_ns = static_cast<std::uint64_t>(tick.tv_nsec),
      .timers_are_deferred = TimersAreDeferred(),
      .paranoid_level = ReadNumber<int>("/proc/sys/kernel/perf_event_paranoid"),
      .max_sample_rate =
          ReadNumber<std::uint64_t>("/proc/sys/kernel/perf_event_max_sample_rate").value_or(100000),
      .try_open = TryOpen,
  };
}

std::uint64_t L2CacheBytes() {
  for (int index = 0;; ++index) {
    const std::string cache = fmt::format("/sys/devices/system/cpu/cpu0/cache/index{}/", index);
    const std::optional<int> level = ReadNumber<int>(cache + "level");
    if (!level) return std::max(sysconf(_SC_LEVEL2_CACHE_SIZE), 0L);
    if (*level == 2) return 1024 * ReadNumber<std::uint64_t>(cache + "size").value_or(0);
  }
}

}  // namespace stallprof::events
