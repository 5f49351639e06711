// Reads a profile's timed calls. Every id in what comes out has been checked. A profile of an older
// schema has no calls.
#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include "profile/call_rows.h"
#include "profile/profile.h"

namespace stallprof::profile {

absl::StatusOr<CallLists> ReadCallLists(const Profile& profile);

absl::Status ForEachCallRow(const Profile& profile, const CallLists& lists,
                            absl::FunctionRef<void(const CallRow&)> visit);

}  // namespace stallprof::profile
