// Runs a program under the sampler and records it until it ends.
#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include <filesystem>
#include <string>
#include <vector>

#include "collect/budget.h"
#include "collect/job.h"
#include "collect/outside_sampler.h"
#include "collect/program.h"
#include "collect/run_directory.h"
#include "events/plan.h"

namespace stallprof::collect {

struct LaunchRequest {
  std::vector<std::string> command;
  events::Request measures;
  std::filesystem::path directory;  // Empty for the default.
  bool track_heap = true;
  double budget = kDefaultBudget;       // The share of CPU time that profiling may add.
  std::uint64_t trace_limit_bytes = 0;  // 0 for no trace.
  OutsideSampler* outside = nullptr;    // For a static program.
  std::vector<std::string> counted;     // The functions whose calls to count.
};

struct LaunchResult {
  Job job;
  std::filesystem::path directory;
  int wait_status;
  bool sampled;  // False if no process took the sampler in.
};

// Fails only before the program has started: with NotFound if it does not exist, with
// PermissionDenied if it cannot be run, and with FailedPrecondition otherwise. `warn` gets what the
// user should know even in a quiet run. Afterwards only standard error is still open, and all
// signals are blocked.
absl::StatusOr<LaunchResult> Launch(const LaunchRequest& request,
                                    absl::FunctionRef<void(const std::string&)> warn);

// All but the events and the times.
recording::Launch DescribeLaunch(const LaunchRequest& request, const Job& job);

// With the time as its start. On a failure the directory is given up.
absl::Status WriteLaunch(RunDirectory& directory, recording::Launch& launch);

// Leaves all signals blocked in the launcher. The program gets the mask that the launcher had. If
// it `is_traced`, it stops at its exec.
absl::StatusOr<pid_t> StartProgram(const Program& program, std::vector<std::string> command,
                                   bool is_traced = false);

// Does `work` in a child and waits for it, so that no failure in it, not even running out of
// memory, can change how the run ends. A signal that asks to quit cuts the work short.
void RunApart(absl::FunctionRef<void()> work);

// Ends this process with the program's exit code or signal.
[[noreturn]] void EndLike(int wait_status);

}  // namespace stallprof::collect
