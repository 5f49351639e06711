// Turns the kernel's snapshot of a stack into names, with the walker that runs inside programs. It
// is bounded by the snapshot and by the digests, whatever a user has put in either.
#pragma once

#include <deque>

#include "fleet/agent/processes.h"
#include "unwind/walker.h"

namespace stallprof::fleet {

struct Snapshot {
  std::vector<std::uint64_t> registers;  // By kSnapshotRegisters; none in a kernel thread.
  std::vector<std::uint64_t> stack;
  bool in_kernel = false;
};

class StackNamer {
 public:
  // From the root to the leaf. They last until the next call.
  std::span<const Frame> Name(const Image& image, const Snapshot& snapshot);

  // The file at which the last walk stopped for want of a digest, if any.
  const std::shared_ptr<CodeFile>& wanted() const { return wanted_; }

 private:
  class Walk;

  unwind::RuleCache rules_;
  unwind::WalkWorkspace space_;
  std::vector<Frame> frames_;
  std::deque<std::string> made_names_;
  std::shared_ptr<CodeFile> wanted_;
};

}  // namespace stallprof::fleet
