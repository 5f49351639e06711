#pragma once

#include <vector>

#include "analysis/advice/advice.h"

namespace stallprof::analysis {

// Says in which ranks or threads, and at which times, the findings that rest on samples hold. It
// reads all samples once.
void Refine(const Selection& selection, std::vector<Advice>& findings);

// Of the selection, in nanoseconds.
std::pair<std::int64_t, std::int64_t> SpanOf(const Selection& selection);

}  // namespace stallprof::analysis
