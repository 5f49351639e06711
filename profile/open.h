// Opens what users call a PROFILE: a run's directory or a profile.db.
#pragma once

#include <absl/status/statusor.h>

#include <chrono>
#include <filesystem>

#include "profile/builder.h"
#include "profile/profile.h"

namespace stallprof::profile {

constexpr const char* kProfileFile = "profile.db";

// What a process of this host left there when it was ended in WriteProfileFile.
void RemoveAbandonedProfiles(const std::filesystem::path& directory);

// Readers, on any host, see the old file or the whole new one.
absl::Status WriteProfileFile(const std::filesystem::path& path,
                              absl::FunctionRef<absl::Status(Database&)> fill);

// For a directory, builds its profile.db unless that is up to date. Where the directory cannot
// take the file, it goes to the user's cache, or failing that stays in memory.
absl::StatusOr<Profile> OpenProfile(const std::filesystem::path& path,
                                    const Progress& progress = {});

// Of the runs in `directory`, the one that started last; that of a user other than this one or root
// only if there is no other.
absl::StatusOr<std::filesystem::path> NewestRun(const std::filesystem::path& directory);

// Returns when `ranks` launchers have recorded their program's end, or after `patience`.
void WaitForRanks(const std::filesystem::path& directory, int ranks,
                  std::chrono::milliseconds patience);

}  // namespace stallprof::profile
