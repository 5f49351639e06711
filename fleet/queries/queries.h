// The questions of `stallprof fleet`.
#pragma once

#include "analysis/table.h"
#include "fleet/queries/scope.h"
#include "profile/database.h"

namespace stallprof::fleet {

// `by` is function, binary, job, user or host. Also returns how many rows there were before the
// cut.
absl::StatusOr<std::pair<analysis::Table, std::size_t>> TopTable(
    const Scope& scope, const std::string& by, std::optional<std::size_t> most_rows);

absl::StatusOr<analysis::Table> JobsTable(const Scope& scope);

// Into an empty database.
absl::Status WriteFleetProfile(const Scope& scope, profile::Database& database);

constexpr const char* kNoJob = "<no job>";

}  // namespace stallprof::fleet
