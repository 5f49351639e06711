// Chooses the add-on that counts a program's MPI calls. A wrong choice does no harm: an add-on that
// finds another MPI passes the calls on, and says so.
#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <optional>
#include <string>

#include "collect/job.h"

namespace stallprof::collect {

struct MpiAddOn {
  std::string abi;
  std::filesystem::path library;
};

// Nothing if there is no sign of MPI, or `folder` has no add-on for it. Fails only for a wrong
// STALLPROF_MPI.
absl::StatusOr<std::optional<MpiAddOn>> ChooseMpiAddOn(const std::filesystem::path& program,
                                                       const std::filesystem::path& folder,
                                                       const Environment& environment);

}  // namespace stallprof::collect
