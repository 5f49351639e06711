// What interrupts one thread: a CPU-time timer, perf events, or both. Used by that thread alone,
// and safe in the handler.
#pragma once

#include <linux/perf_event.h>

#include <csignal>
#include <cstdint>
#include <optional>

#include "events/perf_record.h"
#include "recording/segment.h"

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
  static bool Sent(const siginfo_t& info);

  const recording::SourceConfig* config() const { return config_; }  // Null when stopped.
  TimerSample Expired(const siginfo_t& info, const ucontext_t& context);

  // After a sample that took `wall_ns`. If samples take a large part of the period, as on a very
  // deep stack, the next is put off, or the program would hardly run between them.
  // Returns the sample's CPU time where it had to measure that, or else 0.
  std::uint64_t KeepPace(std::uint64_t wall_ns);

 private:
  int Arm(std::uint64_t first_ns, std::uint64_t period_ns);
  const recording::SourceConfig* config_;
  int id_;
  std::uint64_t period_ns_;
  std::uint64_t next_weight_ns_;
  std::uint64_t samples_;
  bool was_slow_;
  std::uint64_t expired_at_cpu_ns_;  // Read only after a slow sample.
  recording::CpuClocks last_;
};

// Keeps no descriptor: a mapped event goes on signalling until it is unmapped.
class PerfSource {
 public:
  struct Record {
    std::uint32_t type;
    events::PerfSample sample;  // For PERF_RECORD_SAMPLE.
    std::uint64_t lost;         // For the two types that count lost samples.
    std::uint64_t end;          // The position after it.
  };

  // Returns 0 or an errno value.
  int Start(const recording::SourceConfig& config, std::uint32_t tid);
  void Stop();

  static bool Sent(const siginfo_t& info);

  const recording::SourceConfig* config() const { return config_; }  // Null when stopped.
  std::uint64_t tail() const { return page_->data_tail; }
  std::uint64_t head() const { return __atomic_load_n(&page_->data_head, __ATOMIC_ACQUIRE); }
  Record ReadAt(std::uint64_t position) const;
  void ReleaseUpTo(std::uint64_t position) {
    __atomic_store_n(&page_->data_tail, position, __ATOMIC_RELEASE);
  }

 private:
  const recording::SourceConfig* config_;
  perf_event_mmap_page* page_;
  std::size_t data_bytes_;
};

// Called once, at start-up.
void PrepareSources();
bool HasPerfSources();

}  // namespace stallprof::sampler
