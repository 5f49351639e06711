// Settles the events, counters and clocks of a merged catalog, which starts as the first run's.
#pragma once

#include <span>

#include "profile/merge/part.h"

namespace stallprof::profile {

// Each later run adds the events and the groups of counters that those before it lack.
absl::Status JoinMeasures(std::span<Part> runs, Catalog& merged);

// All must have measured the same.
absl::Status AverageMeasures(std::span<Part> repeats, Catalog& merged);

}  // namespace stallprof::profile
