// Several runs side by side.
#pragma once

#include <vector>

#include "analysis/diff/diff.h"

namespace stallprof::analysis {

struct RunTables {
  Table runs;       // A row for each, with what sets it apart and how it scales against the first.
  Table functions;  // The costliest, with a column for each run.
};

absl::StatusOr<RunTables> TabulateRuns(const std::vector<ComparedRun>& runs, const Filter& filter);

}  // namespace stallprof::analysis
