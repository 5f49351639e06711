// Runs what may hang, such as a look at a user's files or memory map, on threads that nothing
// waits for. An errand must own all that it touches, since it may outlive the agent.
#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "os/files.h"

namespace stallprof::fleet {

class Errands {
 public:
  using Sequel = std::function<void()>;  // Runs in Collect, and may touch the agent's own state.

  Errands();

  // False if too many are out already.
  bool Start(std::function<Sequel()> errand);
  // True if any had ended.
  bool Collect();

  int descriptor() const { return shared_->wakeup.get(); }  // Readable when one has ended.
  int out() const { return out_; }

 private:
  struct Shared {
    os::Descriptor wakeup;
    std::mutex mutex;
    std::vector<Sequel> sequels;
  };

  std::shared_ptr<Shared> shared_ = std::make_shared<Shared>();
  int out_ = 0;
};

}  // namespace stallprof::fleet
