// Builds a profile from the recordings in a run's directory, one program image at a time.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "profile/database.h"

namespace stallprof::profile {

struct RunFiles {
  std::filesystem::path directory;
  // Each launcher's file, with the recordings of its images by serial.
  std::map<std::filesystem::path, std::map<std::uint32_t, std::filesystem::path>> launches;
  std::uint64_t bytes = 0;
  std::string digest;  // Changes when a file is added or grows.
};

absl::StatusOr<RunFiles> ListRunFiles(const std::filesystem::path& directory);

// Called with the part of the work that is done, from 0 to 1.
using Progress = std::function<void(double)>;

// Unavailable if `database` could not be written.
absl::Status BuildProfile(const RunFiles& files, Database& database, const Progress& progress);

}  // namespace stallprof::profile
