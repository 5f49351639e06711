#include <fmt/format.h>

#include <iostream>

#include "cli/commands.h"
#include "cli/console.h"
#include "os/environment.h"
#include "report/units.h"
#include "simulate/launcher.h"

namespace stallprof::cli {
namespace {

// On a terminal, one line that is drawn again and again. In a log, a line each time that the run
// has doubled in length, and at least every ten minutes.
class SimulationProgress {
 public:
  void Show(std::uint64_t instructions, double seconds) {
    if (seconds < due_seconds_) return;
    const double millions = static_cast<double>(instructions) / 1e6;
    const std::string line =
        fmt::format("simulated {} million instructions in {:.0f} s",
                    report::FormatCount(static_cast<std::int64_t>(millions)), seconds);
    if (CanRedraw()) {
      due_seconds_ = seconds + 1;
      line_.Show(line);
    } else {
      due_seconds_ = seconds + std::min(seconds, 600.0);
      PrintMessage(line);
    }
  }

  void Clear() { line_.Show(""); }

 private:
  double due_seconds_ = CanRedraw() ? 2 : 5;
  ProgressLine line_;
};

}  // namespace

int Simulate(const SimulateOptions& options) {
  const bool shows_progress = !options.quiet && collect::FindJob(os::Variable).rank == 0;
  SimulationProgress progress;
  const absl::StatusOr<collect::LaunchResult> result =
      simulate::Simulate(options.request, {[&](const std::string& message) {
                                             progress.Clear();
                                             PrintMessage(message);
                                           },
                                           [&](std::uint64_t instructions, double seconds) {
                                             if (shows_progress)
                                               progress.Show(instructions, seconds);
                                           }});
  progress.Clear();
  if (!result.ok()) return FailToLaunch(result.status());
  if (!result->sampled) return kRunFailure;
  EndRun(*result, /*summarises=*/!options.quiet);
}

}  // namespace stallprof::cli
