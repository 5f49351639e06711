// Splits the time of a run's threads into the parts that tell why it does not scale.
#pragma once

#include <string_view>

#include "analysis/selection.h"

namespace stallprof::analysis {

constexpr std::string_view kScalingView = "scaling";

// Rows of `name` and `seconds`: compute, communication, waiting, io and start-up.
Table ScalingView(const Selection& selection);

// Its threads that took part in MPI or OpenMP, or else 1 for each rank.
std::int64_t WorkersOf(const Selection& selection);

bool DifferInSize(const profile::Profile& one, const profile::Profile& other);

}  // namespace stallprof::analysis
