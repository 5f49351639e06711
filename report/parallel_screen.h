// What the first screen says of a run with MPI or OpenMP.
#pragma once

#include <string>
#include <vector>

#include "analysis/summary.h"

namespace stallprof::report {

// The split of the time, and the balance.
std::vector<std::string> ParallelLines(const analysis::ParallelFigures& figures);

}  // namespace stallprof::report
