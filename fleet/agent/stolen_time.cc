#include "fleet/agent/stolen_time.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>

namespace stallprof::fleet {

StolenTime::Seconds StolenTime::Read() const {
  std::string word;
  std::array<double, 8> ticks{};  // User, nice, system, idle, iowait, irq, softirq and steal.
  std::ifstream node("/proc/stat");
  node >> word;
  for (double& count : ticks) node >> count;
  const auto hertz = static_cast<double>(sysconf(_SC_CLK_TCK));
  Seconds seconds{(ticks[0] + ticks[1] + ticks[2] + ticks[5] + ticks[6]) / hertz, ticks[7] / hertz};
  if (double us = 0; !cgroup_.empty() && std::ifstream(cgroup_ / "cpu.stat") >> word >> us &&
                     word == "usage_usec") {
    seconds.used = us / 1e6;
  }
  return seconds;
}

// The kernel's own account leaves stolen time out. No more is taken off than was stolen, so that
// chance in the number of samples changes nothing on real hardware.
double StolenTime::TruePart() const {
  constexpr double kLeastPart = 0.1;
  if (sampled_seconds_ == 0) return 1;
  const Seconds now = Read();
  const double kept =
      std::max(now.used - start_.used, sampled_seconds_ - (now.stolen - start_.stolen));
  return std::clamp(kept / sampled_seconds_, kLeastPart, 1.0);
}

void StolenTime::Restart() {
  start_ = Read();
  sampled_seconds_ = 0;
}

}  // namespace stallprof::fleet
