// Errors, progress and the terminal.
#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <ostream>
#include <string>

#include "cli/commands.h"
#include "profile/profile.h"
#include "report/formats.h"

namespace stallprof::cli {

// The first line of `message` is the cause, and the rest the remedy.
void PrintError(const std::string& message);
inline void PrintError(const absl::Status& status) { PrintError(std::string(status.message())); }

// Prints it, and returns `exit_code`.
int Fail(const absl::Status& status, int exit_code = kFailure);

report::Terminal TerminalOf(int descriptor);

// Whether standard error is a terminal on which a line of progress may be drawn again and again.
bool CanRedraw();

// Shows progress on a terminal, once the work has taken a second.
absl::StatusOr<profile::Profile> OpenWithProgress(const std::filesystem::path& path);

// As text on standard output, with its notes. It had `all_rows` before it was cut.
void PrintTable(const analysis::Table& table, std::size_t all_rows);

// Flushes, and returns the exit code: a failure if anything could not be written to `name`.
int FinishOutput(std::ostream& out, const std::string& name);

// To the file `path`, or for "" and "-" to standard output. Returns the exit code. It refuses to
// replace a profile or a recording.
int WriteOutput(const std::string& path, absl::FunctionRef<absl::Status(std::ostream&)> write);

// As profile.db in a new or empty directory. Returns the exit code.
int WriteNewProfile(const std::filesystem::path& directory,
                    absl::FunctionRef<absl::Status(profile::Database&)> fill);

// A short name for a PROFILE: that of its directory, unless it is a file with a name of its own.
std::string RunName(const std::filesystem::path& profile);

}  // namespace stallprof::cli
