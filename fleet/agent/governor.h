// Holds the agent to its budgets of CPU time and memory, by its rate of sampling.
#pragma once

namespace stallprof::fleet {

// It may spend two minutes' CPU time ahead, so that reading a new job's binaries changes no rate.
class Governor {
 public:
  // `cores` is the CPU time that it may use in each second.
  Governor(double hertz, double cores, double memory_bytes);

  void Update(double seconds, double cpu_seconds, double memory_bytes);

  double hertz() const { return hertz_; }
  // Even the lowest rate costs too much, so it must read no more binaries for now.
  bool is_in_debt() const { return savings_ < -most_savings_; }

 private:
  double wanted_hertz_;
  double cores_;
  double memory_bytes_;
  double most_savings_;
  double hertz_;
  double savings_;
};

}  // namespace stallprof::fleet
