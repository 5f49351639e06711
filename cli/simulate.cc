#include <fmt/format.h>

#include <iostream>

#include "cli/commands.h"
#include "cli/console.h"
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
        fmt::format("stallprof: simulated {} million instructions in {:.0f} s",
                    report::FormatCount(static_cast<std::int64_t>(millions)), seconds);
    if (CanRedraw()) {
      due_seconds_ = seconds + 1;
      shown_ = line.size();
      std::cerr << line + '\r';
    } else {
      due_seconds_ = seconds + std::min(seconds, 600.0);
      std::cerr << line + '\n';
    }
  }

  void Clear() {
    if (shown_ != 0) std::cerr << std::string(std::exchange(shown_, 0), ' ') + '\r';
  }

 private:
  double due_seconds_ = CanRedraw() ? 2 : 5;
  std::size_t shown_ = 0;
};

}  // namespace

int Simulate(const SimulateOptions& options) {
  const bool shows_progress =
      !options.quiet && collect::FindJob(collect::ProcessEnvironment).rank == 0;
  SimulationProgress progress;
  const absl::StatusOr<collect::LaunchResult> result =
      simulate::Simulate(options.request, {[&](const std::string& message) {
                                             progress.Clear();
                                             PrintError(message);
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
