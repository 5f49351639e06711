// Finds the modules of one run in another, across rebuilds and renamings.
#pragma once

#include <vector>

#include "profile/model.h"

namespace stallprof::profile {

struct ModulePairs {
  std::vector<Id> partners;  // For each module, its id in the other run, or kNoId.
  bool is_rebuilt = false;   // Some pair has two build IDs, so addresses and lines may have moved.
};

// By build ID, then by name, and then the programs that are left over, in order.
ModulePairs PairModules(const Catalog& own, const Catalog& other);

}  // namespace stallprof::profile
