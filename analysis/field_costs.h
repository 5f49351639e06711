// The selection's cost by member of a struct.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "analysis/selection.h"

namespace stallprof::analysis {

struct FieldCost {
  profile::Id bucket;
  const profile::Field* field;  // Null for the bucket's samples whose field is not known.
  profile::Tally tally;         // Of all samples at its accesses, in cache or not.
  double share;                 // Of the selection, as in DataCost.
  double data_share;            // Of its bucket's cost.
  // The part of its cache lines that the same loops touch, from their code.
  std::optional<double> line_use;
};

// Largest first, for the buckets that have fields.
std::vector<FieldCost> FieldCosts(const Selection& selection);

// Nothing if the bucket has no fields, or its costliest samples have none.
std::optional<FieldCost> CostliestField(const Selection& selection, profile::Id bucket);

}  // namespace stallprof::analysis
