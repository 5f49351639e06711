// The viewer: one HTML file with its script, style and data inside. report/viewer/data.d.ts
// describes the data.
#pragma once

#include <string>

#include "analysis/diff/diff.h"

namespace stallprof::report {

// Damage is left in the selection's status.
std::string ProfilePage(const analysis::Selection& selection, const std::string& name,
                        bool has_source);

absl::StatusOr<std::string> ComparisonPage(const std::vector<analysis::ComparedRun>& runs,
                                           const analysis::Filter& filter);

}  // namespace stallprof::report
