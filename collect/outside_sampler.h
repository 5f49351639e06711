// How the launcher has a program sampled that cannot load the sampler. collect/attach/ provides it.
#pragma once

#include <absl/status/status.h>

#include <filesystem>

#include "events/plan.h"
#include "recording/launch.h"
#include "recording/segment.h"

namespace stallprof::collect {

class OutsideSampler {
 public:
  virtual ~OutsideSampler() = default;

  // Samples the next program that this process starts, with all its descendants, and changes
  // `launch` to say how. After a failure, whose message is a clause and a remedy, nothing has
  // changed. Like a sampled process, it stays attached to the launcher's segment for as long as it
  // records.
  virtual absl::Status Start(const events::Request& request,
                             const std::filesystem::path& launch_path,
                             const recording::PauseSwitch& pause, recording::Launch& launch) = 0;

  // Once the program has ended. Waits until that much is recorded, and adds to `outcome`.
  virtual void Finish(recording::Outcome& outcome) = 0;
};

}  // namespace stallprof::collect
