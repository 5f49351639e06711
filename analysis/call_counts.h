// The calls that `run --count` counted.
#pragma once

#include <optional>
#include <vector>

#include "analysis/selection.h"
#include "analysis/table.h"

namespace stallprof::analysis {

Table CallsView(const Selection& selection);

// Of the functions that have one of these locations. Nothing unless all were counted exactly.
std::optional<std::int64_t> CallsOfFunctions(const Selection& selection,
                                             const std::vector<bool>& locations);

}  // namespace stallprof::analysis
