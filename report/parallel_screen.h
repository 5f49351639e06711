// What the first screen says of a run with MPI or OpenMP.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/summary.h"
#include "report/remedies.h"

namespace stallprof::report {

// The split of the time, and the balance.
std::vector<std::string> ParallelLines(const analysis::ParallelFigures& figures);

// On the largest loss, if it is worth a sentence.
std::optional<Remedy> ParallelRemedy(const profile::Catalog& catalog,
                                     const analysis::ParallelFigures& figures);

}  // namespace stallprof::report
