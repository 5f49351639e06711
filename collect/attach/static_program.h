// Samples a static program under `stallprof run`. The work is done by a child of the launcher, the
// collector, so that no fault in it can change how the run ends.
#pragma once

#include <sys/types.h>

#include "collect/outside_sampler.h"

namespace stallprof::collect::attach {

class StaticProgramSampler : public OutsideSampler {
 public:
  struct Mailbox;

  absl::Status Start(const events::Request& request, const std::filesystem::path& launch_path,
                     const recording::PauseSwitch& pause, recording::Launch& launch) override;
  void Finish(recording::Outcome& outcome) override;

 private:
  // False if the collector has died instead.
  bool AwaitAnswer();

  pid_t collector_ = -1;
  Mailbox* mailbox_ = nullptr;  // In shared memory, since the launcher keeps no descriptor.
};

}  // namespace stallprof::collect::attach
