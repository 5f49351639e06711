#include "fleet/agent/errands.h"

#include <sys/eventfd.h>

#include <thread>

#include "os/files.h"

namespace stallprof::fleet {

Errands::Errands() { shared_->wakeup = os::Descriptor(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)); }

bool Errands::Start(std::function<Sequel()> errand) {
  constexpr int kMostOut = 256;
  if (out_ >= kMostOut) return false;
  try {
    std::thread([shared = shared_, errand = std::move(errand)] {
      Sequel sequel = errand();
      const std::lock_guard lock(shared->mutex);
      shared->sequels.push_back(std::move(sequel));
      eventfd_write(shared->wakeup.get(), 1);
    }).detach();
  } catch (const std::system_error&) {
    return false;
  }
  ++out_;
  return true;
}

bool Errands::Collect() {
  if (out_ == 0) return false;
  std::vector<Sequel> sequels;
  {
    const std::lock_guard lock(shared_->mutex);
    sequels.swap(shared_->sequels);
    if (eventfd_t count = 0; !sequels.empty()) eventfd_read(descriptor(), &count);
  }
  out_ -= static_cast<int>(sequels.size());
  for (const Sequel& sequel : sequels) sequel();
  return !sequels.empty();
}

}  // namespace stallprof::fleet
