// The files and directories that commands make.
#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/status.h>

#include <filesystem>
#include <ostream>
#include <string>

#include "profile/database.h"

namespace stallprof::cli {

// To the file `path`, or for "" and "-" to standard output. Returns the exit code. It refuses to
// replace a profile or a recording, and a failure leaves a plain file of the user's as it was.
int WriteOutput(const std::string& path, absl::FunctionRef<absl::Status(std::ostream&)> write);

// It follows no link, which another user could have put there. Returns the exit code.
int WriteUnderGuessableName(const std::string& path, std::string_view content);

// As profile.db in a new or empty directory. Returns the exit code.
int WriteNewProfile(const std::filesystem::path& directory,
                    absl::FunctionRef<absl::Status(profile::Database&)> fill);

// A short name for a PROFILE: that of its directory, unless it is a file with a name of its own.
std::string RunName(const std::filesystem::path& profile);

}  // namespace stallprof::cli
