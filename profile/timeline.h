// Reads what a profile has over time beside its samples and calls. An older schema has less.
#pragma once

#include <absl/functional/function_ref.h>

#include <string>

#include "profile/call_rows.h"
#include "profile/profile.h"

namespace stallprof::profile {

// From stallprof_value.
struct Point {
  Id thread = kNoId;
  std::int64_t time_ns = 0;
  std::string name;
  std::optional<double> value;  // Nothing for a NaN.
};

absl::Status ForEachPoint(const Profile& profile, absl::FunctionRef<void(const Point&)> visit);

// A process's rows follow each other, in order of time.
absl::Status ForEachLoad(const Profile& profile, absl::FunctionRef<void(const LoadRow&)> visit);

}  // namespace stallprof::profile
