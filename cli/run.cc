#include <fmt/format.h>
#include <unistd.h>

#include <iostream>
#include <sstream>

#include "cli/commands.h"
#include "cli/console.h"
#include "collect/attach/static_program.h"
#include "profile/open.h"

namespace stallprof::cli {
namespace {

constexpr int kTraceMegabytes = 512;
// Past this, building the profile would keep a large allocation idle.
constexpr int kMostSummarisedRanks = 64;
// mpirun kills the stragglers of a failed job after about this long.
constexpr std::chrono::seconds kRankPatience{2};

void Summarise(const collect::LaunchResult& result) {
  const std::string directory = result.directory;
  if (result.job.ranks > kMostSummarisedRanks || (result.job.parallel && result.job.ranks == 0)) {
    return PrintMessage(
        fmt::format("when the job has ended, see its profile with: stallprof report {}",
                    report::ShellQuoted(directory)));
  }
  profile::WaitForRanks(directory, result.job.ranks, kRankPatience);
  PrintFirstScreen(directory);
}

}  // namespace

void PrintFirstScreen(const std::string& directory) {
  const absl::StatusOr<profile::Profile> profile = OpenWithProgress(directory);
  if (!profile.ok()) return PrintMessage(profile.status());
  const absl::StatusOr<analysis::Selection> selection = analysis::Selection::Make(*profile, {});
  if (!selection.ok()) return PrintMessage(selection.status());
  std::ostringstream screen;  // In one piece, among other ranks' output.
  report::WriteFirstScreen(*selection, directory, TerminalOf(STDERR_FILENO), screen);
  std::cerr << screen.str();
}

int FailToLaunch(const absl::Status& status) {
  PrintMessage(status);
  if (absl::IsNotFound(status)) return kNotFound;
  return absl::IsPermissionDenied(status) ? kCannotExecute : kRunFailure;
}

void EndRun(const collect::LaunchResult& result, bool summarises) {
  if (summarises && result.job.rank == 0) collect::RunApart([&result] { Summarise(result); });
  collect::EndLike(result.wait_status);
}

int Run(const RunOptions& options) {
  collect::LaunchRequest request = options.request;
  if (options.budget) {
    const absl::StatusOr<double> budget = collect::ParseBudget(*options.budget);
    if (!budget.ok()) {
      PrintMessage(budget.status());
      return kRunFailure;
    }
    request.budget = *budget;
  }
  if (options.trace || options.trace_limit_megabytes) {
    request.trace_limit_bytes =
        std::uint64_t{1'000'000} * options.trace_limit_megabytes.value_or(kTraceMegabytes);
  }
  bool warned = false;
  collect::attach::StaticProgramSampler outside;
  request.outside = &outside;
  const absl::StatusOr<collect::LaunchResult> result =
      collect::Launch(request, [&warned](const std::string& message) {
        PrintMessage(message);
        warned = true;
      });
  if (!result.ok()) return FailToLaunch(result.status());
  EndRun(*result, !options.quiet && (result->sampled || !warned));
}

}  // namespace stallprof::cli
