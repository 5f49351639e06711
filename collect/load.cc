#include "collect/load.h"

#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <ctime>
#include <fstream>
#include <sstream>
#include <string>

#include "collect/clocks.h"

namespace stallprof::collect {
namespace {

std::uint64_t AvailableBytes() {
  std::ifstream file("/proc/meminfo");
  std::uint64_t kibibytes = 0;
  for (std::string word; file >> word;) {
    if (word == "MemAvailable:" && file >> kibibytes) break;
  }
  return kibibytes * 1024;
}

}  // namespace

std::optional<recording::LoadRecord> ReadLoad(std::uint32_t pid) {
  clockid_t clock = 0;
  timespec cpu{};
  if (pid == 0 || clock_getcpuclockid(static_cast<pid_t>(pid), &clock) != 0 ||
      clock_gettime(clock, &cpu) != 0) {
    return std::nullopt;
  }
  const std::uint64_t time_ns = MonotonicNow();
  std::ifstream file(fmt::format("/proc/{}/stat", pid));
  std::string line;
  std::getline(file, line, '\0');
  // Numbered as in proc(5). The second field is a name, which may hold anything.
  std::istringstream rest(line.substr(line.rfind(')') + 1));
  std::array<std::int64_t, 25> fields{};
  char state = 0;
  rest >> state;
  for (std::size_t i = 4; i < fields.size(); ++i) rest >> fields[i];
  if (!rest || state == 'Z') return std::nullopt;
  return recording::LoadRecord{
      .time_ns = time_ns,
      .cpu_ns = static_cast<std::uint64_t>(cpu.tv_sec * 1'000'000'000 + cpu.tv_nsec),
      .resident_bytes = static_cast<std::uint64_t>(fields[24] * sysconf(_SC_PAGESIZE)),
      .minor_faults = static_cast<std::uint64_t>(fields[10]),
      .major_faults = static_cast<std::uint64_t>(fields[12]),
      .free_bytes = AvailableBytes()};
}

}  // namespace stallprof::collect
