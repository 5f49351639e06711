// Turns what a thread's sources have to say into records. Lives for one signal, in the handler.
#pragma once

#include <csignal>
#include <cstdint>

#include "sampler/thread.h"

namespace stallprof::sampler {

class SampleWriter {
 public:
  SampleWriter(RingAccess& ring, const ucontext_t& context, std::uint64_t now_ns);

  void TakeTimerSample(const siginfo_t& info);
  // Returns a bit for each source that sends signals and had a sample.
  std::uint32_t DrainPerfSources();
  // From the newest of those samples to the handler.
  std::uint64_t perf_lag_ns() const { return now_ns_ - std::min(now_ns_, newest_perf_ns_); }
  void TakePapiSamples(bool reads_counts);

 private:
  bool Drain(PerfSource& source);
  void TakePerfSample(PerfSource& source, const PerfRecord& record, bool has_stack);
  void TakeSpeSamples(PerfSource& source, const PerfRecord& record);
  std::uint64_t Weigh(PerfSource& source, const events::PerfSample& sample, const Reading& change);
  void WriteCounts(const recording::SourceConfig& config, const events::PerfCounts& counts,
                   const Reading& change);
  // With the path that the state's PathRecorder holds.
  void Write(recording::SampleRecord record, const recording::MemoryAccess* access,
             bool with_registers);

  RingAccess& ring_;
  ThreadState& state_;
  const ucontext_t& context_;
  const std::uint64_t now_ns_;
  const bool paused_;
  std::uint64_t newest_perf_ns_ = 0;
};

}  // namespace stallprof::sampler
