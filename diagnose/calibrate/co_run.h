// Runs commands at one time, and says how much CPU time each took.
#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "diagnose/workbench.h"

namespace stallprof::diagnose {

struct CoRun {
  std::vector<std::vector<std::string>> commands;
  std::optional<int> core;          // To pin them all to.
  std::filesystem::path directory;  // Empty for the current one.
  // Each reads our standard input from where it stands, which must then be a file.
  bool shares_input = false;
  bool keeps_output = false;  // Otherwise standard output is /dev/null.
  double patience_seconds = 0;
};

struct Ending {
  int wait_status = 0;
  // These two are of the descendants that it waited for, too.
  double cpu_seconds = 0;
  double peak_bytes = 0;    // Of the largest process.
  std::string last_output;  // The end of its standard error, and of its output if that is kept.
  std::uint64_t output_bytes = 0;
};

// Releases them at one instant, and calls `on_wait` a few times a second. However it returns, all
// that they started has ended. It fails with Aborted at the first that fails, DeadlineExceeded or
// Cancelled; the message is a clause, and then any last lines of output.
absl::StatusOr<std::vector<Ending>> RunTogether(const CoRun& co_run, Workbench& workbench,
                                                absl::FunctionRef<void()> on_wait);

}  // namespace stallprof::diagnose
