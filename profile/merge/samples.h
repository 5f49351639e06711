#pragma once

#include <span>

#include "profile/merge/merged_part.h"
#include "profile/writer.h"

namespace stallprof::profile {

// Writes the samples and intervals of the events and counters that the maps keep, with their
// weights and counts divided by `divisor`.
absl::Status MergeSamples(std::span<const MergedPart> parts, std::int64_t divisor,
                          ProfileWriter& writer);

}  // namespace stallprof::profile
