// The PROFILE, --event and filter arguments that the reading commands share.
#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include <string>
#include <vector>

#include "analysis/diff/compared_run.h"
#include "analysis/selection.h"

namespace stallprof::cli {

struct SelectionOptions {
  std::string profile;  // Empty for the newest run here.
  analysis::Filter filter;
  // As typed; they complete `filter`.
  std::vector<std::string> ranks;
  std::string from;
  std::string until;
  std::vector<std::string> area_files;
};

// Opens the profile and calls `use` with the selection and the profile's name. Returns its exit
// code, or prints an error and returns that error's.
int WithSelection(const SelectionOptions& options,
                  absl::FunctionRef<int(const analysis::Selection&, const std::string&)> use);

// The same each time that the run has grown, until it has ended or `use` fails.
int FollowSelection(const SelectionOptions& options,
                    absl::FunctionRef<int(const analysis::Selection&, const std::string&)> use);

// The same for several profiles, which `use` has yet to filter.
int WithRuns(
    const std::vector<std::string>& profiles, const SelectionOptions& options,
    absl::FunctionRef<int(const std::vector<analysis::ComparedRun>&, const analysis::Filter&)> use);

}  // namespace stallprof::cli
