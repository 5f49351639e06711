// The tables of calls in a merged profile.
#pragma once

#include <span>

#include "profile/merge/merged_part.h"

namespace stallprof::profile {

// With the trace.
absl::Status CopyCalls(const Profile& first, Database& merged);

void WriteNoCalls(Database& database);

// Without a trace, which has no mean.
absl::Status AverageCalls(std::span<const MergedPart> repeats, Database& merged);

}  // namespace stallprof::profile
