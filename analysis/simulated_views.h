// What is asked only of a simulation.
#pragma once

#include <optional>

#include "analysis/selection.h"
#include "analysis/table.h"

namespace stallprof::analysis {

// A row for each level, function and bucket.
Table CacheView(const Selection& selection);
// Its sums for each level; for each level and function; and for each level and bucket.
Table CacheByLevel(const Table& cache);
Table CacheFunctionsView(const Selection& selection);
Table CacheDataView(const Selection& selection);

// For each what-if, a row for each level and one for the memtime.
Table WhatIfView(const Selection& selection);
Table ProbesView(const Selection& selection);

// Of all that passes the filters, or of one bucket. Nothing if the profile has no simulated event
// of that name.
std::optional<std::int64_t> SimulatedCount(const Selection& selection, const std::string& event,
                                           profile::Id bucket = profile::kNoId);

}  // namespace stallprof::analysis
