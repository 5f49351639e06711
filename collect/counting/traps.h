// The two ways to have the kernel count the arrivals at an instruction, with no change to the
// program. Each gives a perf event for every entry, which its threads and children inherit.
#pragma once

#include <absl/status/statusor.h>
#include <sys/types.h>

#include <span>
#include <string>
#include <vector>

#include "collect/counting/functions.h"

namespace stallprof::collect {

// They need root, and follow the program through exec and dlopen.
class Uprobes {
 public:
  Uprobes() = default;
  ~Uprobes();  // Their events must have been closed.
  Uprobes(const Uprobes&) = delete;
  Uprobes& operator=(const Uprobes&) = delete;

  // For the next program that this process starts. Empty if the kernel refuses.
  std::vector<int> Open(std::span<const FunctionEntry> entries);
  int descriptor() const { return tracing_; }
  // Before Linux 6.12 a process may lose them when a child that it forked ends.
  bool is_lossy() const { return is_lossy_; }

 private:
  bool Tell(const std::string& command) const;

  int tracing_ = -1;
  bool is_lossy_ = false;
  std::vector<std::string> names_;
};

// Any user has a few. Fails, with a clause, unless there are so many.
absl::Status CheckBreakpoints(std::size_t count);

// For a child that has stopped at its exec, as its tracer. It lets that load its libraries, and
// then go. A descriptor is -1 for an entry whose file did not come.
std::vector<int> SetBreakpoints(pid_t child, std::span<const FunctionEntry> entries);

// In seconds, for each hit; measured here.
double BreakpointCost();

}  // namespace stallprof::collect
