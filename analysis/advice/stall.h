// Where a structure's cost is, and how it is accessed there.
#pragma once

#include <optional>

#include "analysis/advice/advice.h"
#include "analysis/data_view.h"
#include "analysis/field_costs.h"

namespace stallprof::analysis {

struct Stall {
  double share;
  CodePlace place;                          // Where most of that is spent.
  const profile::Access* access = nullptr;  // If those like it have most of the cost there.
  bool is_contended = false;                // Most of the cost is on lines that threads fight over.
  std::optional<FieldCost> field;           // If one has most of the cost.
};

// Only for a cost that is not 0.
Stall StallOn(const Selection& selection, const DataCost& cost);

}  // namespace stallprof::analysis
