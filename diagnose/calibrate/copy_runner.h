// Runs plain and profiled copies of a kernel or a program, and reads what each cost.
#pragma once

#include <absl/status/statusor.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "diagnose/calibrate/co_run.h"
#include "diagnose/calibrate/measurements.h"

namespace stallprof::diagnose {

// The options of `stallprof run`; none for a plain copy.
using RunOptions = std::vector<std::string>;

struct Workload {
  std::string kernel;                // One of diagnose/kernels/paces.h,
  double seconds_per_copy = 0;       // and how long it is to take;
  std::vector<std::string> command;  // or else this.
  bool shares_input = false;
  std::optional<int> core;  // With none, the copies run one after another, on any cores.
  double patience_seconds_per_copy = 0;
};

// For a kernel, all but `lost` is of the stretch that it timed, and `seconds` lacks the launcher's.
struct Cost {
  Observation observation;              // With no plain seconds yet.
  double work = 1;                      // A kernel's turns.
  double events = 0;                    // The sum of the samples' weights.
  double earlier_launcher_seconds = 0;  // Before a kernel's stretch, and so left out.
};

class CopyRunner {
 public:
  CopyRunner(OwnPrograms own, Workbench& workbench, std::function<void()> on_wait)
      : own_(std::move(own)), workbench_(workbench), on_wait_(std::move(on_wait)) {}

  // In the order of `copies`. Errors are those of RunTogether, and FailedPrecondition if a
  // recording is missing or empty.
  absl::StatusOr<std::vector<Cost>> Run(const Workload& workload,
                                        const std::vector<RunOptions>& copies);

  // What `run` adds to a program that does nothing, several times over.
  absl::StatusOr<std::vector<double>> MeasureStartUp(int core);

  bool left_processes() const { return left_processes_; }

 private:
  absl::StatusOr<std::vector<Cost>> RunAtOnce(const Workload& workload,
                                              const std::vector<RunOptions>& copies);
  absl::Status ReadRun(const std::filesystem::path& directory, double from_seconds, Cost& cost);

  OwnPrograms own_;
  Workbench& workbench_;
  std::function<void()> on_wait_;
  bool left_processes_ = false;
};

}  // namespace stallprof::diagnose
