// The selection's cost by data structure.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "analysis/selection.h"

namespace stallprof::analysis {

struct DataCost {
  profile::Id bucket;
  profile::Tally tally;  // Of all samples at its accesses, in cache or not.
  double weight;         // What is charged to it.
  std::int64_t samples;
  double share;  // Of the latency where the event has one, and else of the weight.
  double error;
  std::array<std::int64_t, events::kLevelNames.size()> weight_by_level;

  bool IsEstimated() const { return 2 * tally.estimated_weight > tally.weight; }
};

// Largest first. The shares add up to 1, with <in cache> as one of the buckets.
std::vector<DataCost> DataCosts(const Selection& selection);

// How the addresses were found, and what that leaves open.
std::vector<std::string> DataNotes(const Selection& selection, const std::vector<DataCost>& costs);

// As a table of the given rows, without notes.
Table DataTable(const Selection& selection, const std::vector<DataCost>& costs);

}  // namespace stallprof::analysis
