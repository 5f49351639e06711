// What is said above the table of a comparison.
#pragma once

#include <string>
#include <vector>

#include "analysis/diff/diff.h"

namespace stallprof::report {

// The two runs, the total, and how many rows are marked.
std::vector<std::string> DiffLines(const analysis::ComparedRun& before,
                                   const analysis::ComparedRun& after,
                                   const analysis::Difference& difference);

// As in "from 1.2 s to 2.4 s (+100%)".
std::string ChangeText(const analysis::Change& change, analysis::Column::Type unit);

}  // namespace stallprof::report
