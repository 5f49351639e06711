#include "fleet/agent/governor.h"

#include <algorithm>

namespace stallprof::fleet {

Governor::Governor(double hertz, double cores, double memory_bytes)
    : wanted_hertz_(hertz),
      cores_(cores),
      memory_bytes_(memory_bytes),
      most_savings_(120 * cores),
      hertz_(hertz),
      savings_(most_savings_) {}

void Governor::Update(double seconds, double cpu_seconds, double memory_bytes) {
  constexpr double kLowestHertz = 1;
  const double allowed = cores_ * seconds;
  savings_ = std::clamp(savings_ + allowed - cpu_seconds, -2 * most_savings_, most_savings_);
  if (memory_bytes > memory_bytes_ || (savings_ < 0 && cpu_seconds > 0.8 * allowed)) {
    hertz_ = std::max(hertz_ / 2, kLowestHertz);
  } else if (savings_ > 0 && cpu_seconds < 0.7 * allowed && memory_bytes < 0.9 * memory_bytes_) {
    hertz_ = std::min(hertz_ * 1.25, wanted_hertz_);
  }
}

}  // namespace stallprof::fleet
