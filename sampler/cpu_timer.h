// One thread's POSIX CPU-time timer. Used by that thread alone, and safe in the handler.
#pragma once

#include <csignal>
#include <cstdint>

#include "recording/segment.h"
#include "sampler/pace.h"

namespace stallprof::sampler {

struct TimerSample {
  std::uint64_t weight_ns;
  bool in_kernel;
  bool is_late;  // The signal was blocked, so the time was spent somewhere else.
};

class CpuTimer {
 public:
  // Returns 0 or an errno value.
  int Start(const recording::SourceConfig& config, std::uint32_t tid);
  void Stop();
  // The one call that another thread may make.
  void Silence() const;

  // Whether a signal came from any thread's CpuTimer.
  static bool Sent(const siginfo_t& info) {
    return info.si_code == SI_TIMER && info.si_value.sival_ptr == &mark_;
  }

  const recording::SourceConfig* config() const { return config_; }  // Null when stopped.
  TimerSample Expired(const siginfo_t& info, const ucontext_t& context);

  // After a sample. A rate that was not fixed follows the budget. Any rate gives way if samples
  // take a large part of the period, as on a very deep stack, or the program would hardly run.
  void Spend(std::uint64_t cost_ns);

 private:
  static inline char mark_;

  int Arm(std::uint64_t first_ns, std::uint64_t period_ns);
  void Locate(const siginfo_t& info, const ucontext_t& context, TimerSample& sample);
  void FollowBudget();

  const recording::SourceConfig* config_;
  int id_;
  bool is_paced_;
  std::uint64_t period_ns_;
  std::uint64_t next_weight_ns_;
  std::uint64_t samples_;
  Pace pace_;
  recording::CpuClocks last_;
  std::uint64_t sampled_ns_;  // Since `last_` was read.
};

}  // namespace stallprof::sampler
