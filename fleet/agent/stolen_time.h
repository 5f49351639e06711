// The clock that takes samples also runs while a hypervisor has taken the CPU away. This tells how
// much of the sampled time the jobs really had.
#pragma once

#include <filesystem>

namespace stallprof::fleet {

class StolenTime {
 public:
  // `cgroup` is the directory of the one that is sampled, or empty for all CPUs.
  explicit StolenTime(std::filesystem::path cgroup) : cgroup_(std::move(cgroup)), start_(Read()) {}

  void AddSample(double seconds) { sampled_seconds_ += seconds; }
  // Since the last restart. It is 1 where nothing was stolen.
  double TruePart() const;
  void Restart();

 private:
  struct Seconds {
    double used = 0;
    double stolen = 0;
  };

  Seconds Read() const;

  std::filesystem::path cgroup_;
  Seconds start_;
  double sampled_seconds_ = 0;
};

}  // namespace stallprof::fleet
