// The process that is attached to: whether it can be, and its threads' clocks.
#pragma once

#include <absl/status/status.h>

#include "os/procfs.h"
#include "recording/records.h"

namespace stallprof::collect::attach {

// Fails, with a remedy, unless `pid` is a living process that has user code.
absl::Status CheckIsProcess(const os::Procfs& procfs, int pid);

// For a process that could not be looked into.
absl::Status ExplainRefusal(const os::Procfs& procfs, int pid);

// False if the thread has exited; it may still have had clocks to read.
bool UpdateClocks(const os::Procfs& procfs, int pid, int tid, recording::CpuClocks& clocks);

}  // namespace stallprof::collect::attach
