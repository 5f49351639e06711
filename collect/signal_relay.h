// Passes the launcher's signals on to the program, each exactly once.
//
// The two share a process group, so that the terminal and job control work as usual. A signal sent
// to the whole group, as by Ctrl-C or mpirun, has therefore reached the program already, and looks
// no different from one sent to the launcher alone. A witness, an idle child in the same group,
// tells them apart: if it has the signal too, the launcher does not repeat it.
#pragma once

#include <sys/types.h>

#include <csignal>
#include <vector>

#include "recording/segment.h"

namespace stallprof::collect {

// One at a time. Every signal also wakes the launcher, which then drains the rings.
class SignalRelay {
 public:
  // To be made with all signals blocked; it unblocks them.
  SignalRelay(pid_t program, recording::SegmentHeader& segment);
  // Leaves all signals blocked, so that a late one cannot change how the run ends.
  ~SignalRelay();
  SignalRelay(const SignalRelay&) = delete;
  SignalRelay& operator=(const SignalRelay&) = delete;

  // Call it on each wake-up. On a terminal, the shell watches the launcher for what the program
  // does: so the launcher stops when the program has, and hands on the terminal if the program has
  // made a process group of its own.
  void FollowJobControl() const;

 private:
  int terminal_;
};

// So that holding them open keeps no pipe or socket of the program's alive. Standard streams that
// are dropped lead to /dev/null.
void DropInheritedDescriptors(const std::vector<int>& kept);

}  // namespace stallprof::collect
