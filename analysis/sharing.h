// What the cache lines that threads fight over cost the selection.
#pragma once

#include <cstdint>
#include <map>
#include <optional>

#include "analysis/selection.h"

namespace stallprof::analysis {

struct FalseSharingFinding {
  profile::Id bucket;  // The costliest of those that lie in the lines.
  double share;        // Of the latency where the event has one, and else of the weight.
  double share_error;
  std::int64_t threads;  // The most in one process.
  profile::Id path;      // The costliest at which they waited, up to the user's code.
};

// In any sample of the profile.
bool HasContention(const Selection& selection);

// The costliest, however small its share.
std::optional<FalseSharingFinding> CostliestFalseSharing(const Selection& selection);

// The innermost part of a path that is in the user's code: the caller of memset or of
// std::atomic's members. The path itself if there is none.
profile::Id UsersPart(const Selection& selection, profile::Id path);

// `costs` is not empty.
profile::Id Costliest(const std::map<profile::Id, double>& costs);

}  // namespace stallprof::analysis
