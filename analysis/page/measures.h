#pragma once

#include <vector>

#include "analysis/calls.h"
#include "analysis/page/lanes.h"
#include "analysis/page/measure.h"
#include "analysis/page/place_tree.h"

namespace stallprof::analysis {

// Each sampled event, in the catalog's order, and then the counters, kinds of call and patterns of
// waiting that the selection has. It finishes `tree`.
std::vector<Measure> GatherMeasures(const Selection& selection, const Calls& calls,
                                    const Lanes& lanes, PlaceTree& tree);

}  // namespace stallprof::analysis
