// Turns the kernel's records into a batch. A sample waits, in memory, until its process and its
// binaries have been looked into, but not for long.
#pragma once

#include <list>

#include "fleet/agent/counter_plan.h"
#include "fleet/agent/cpu_events.h"
#include "fleet/agent/health.h"

namespace stallprof::fleet {

class Tallier {
 public:
  // `most_bytes` is for the samples that wait.
  Tallier(Processes& processes, CodeFiles& files, const CounterPlan& counters,
          std::size_t most_bytes)
      : processes_(processes), files_(files), counters_(counters), most_bytes_(most_bytes) {}

  void Add(KernelRecord record, std::int64_t weight_us);
  // Adds what is ready to `batch`; or if it is the last time, everything.
  void Settle(BatchBuilder& batch, bool is_last = false);

  bool is_waiting() const { return !waiting_.empty(); }
  const SampleFigures& figures() const { return figures_; }

 private:
  struct Waiting {
    KernelRecord record;
    std::int64_t weight_us;
    std::shared_ptr<Image> image;
    std::shared_ptr<Image> previous;  // Of counts.
    std::shared_ptr<CodeFile> file;   // That its walk last stopped at.
  };

  bool TryToTally(Waiting& waiting, BatchBuilder& batch, std::uint64_t now_ns, bool must);

  Processes& processes_;
  CodeFiles& files_;
  const CounterPlan& counters_;
  std::size_t most_bytes_;
  std::unique_ptr<StackNamer> namer_ = std::make_unique<StackNamer>();
  std::list<Waiting> waiting_;
  std::size_t waiting_bytes_ = 0;
  std::int64_t unix_offset_ns_ = 0;
  SampleFigures figures_;
};

}  // namespace stallprof::fleet
