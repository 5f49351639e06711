// Makes one profile of several runs of a program. docs/comparing.md says what comes from which.
#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <utility>
#include <vector>

#include "profile/profile.h"

namespace stallprof::profile {

using NamedProfile = std::pair<std::string, Profile>;

enum class Merging { kJoinEvents, kAverage };

// Into an empty database. Unavailable if that cannot be written.
absl::Status MergeProfiles(std::vector<NamedProfile> runs, Merging merging, Database& merged);

// The runs that a mean was made of, which it holds whole. None for any other profile.
absl::StatusOr<std::vector<NamedProfile>> RepeatsOf(const Profile& profile);

}  // namespace stallprof::profile
