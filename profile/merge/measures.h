// Settles the events, counters and clocks of a merged catalog, which starts as the first run's.
#pragma once

#include <span>

#include "profile/merge/merged_part.h"

namespace stallprof::profile {

// Each later run adds the events and the groups of counters that those before it lack.
absl::Status JoinMeasures(std::span<MergedPart> runs, Catalog& merged);

// All must have measured the same.
absl::Status AverageMeasures(std::span<MergedPart> repeats, Catalog& merged);

}  // namespace stallprof::profile
