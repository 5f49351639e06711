#include "profile/merge/merge.h"

#include <fmt/format.h>

#include <iostream>

#include "cli/commands.h"
#include "cli/console.h"
#include "profile/open.h"
#include "report/units.h"

namespace stallprof::cli {

int Merge(const MergeOptions& options) {
  namespace fs = std::filesystem;
  if (options.profiles.size() < 2) {
    PrintError("there is only one profile to merge.\nName two or more.");
    return kWrongUsage;
  }
  const fs::path directory = options.directory;
  std::error_code ignored;
  const bool exists = fs::exists(directory, ignored);
  if (directory.empty() ||
      (exists && !(fs::is_directory(directory, ignored) && fs::is_empty(directory, ignored)))) {
    PrintError(
        fmt::format("'{}' is in use, and nothing is overwritten.\nGive -o a new or empty "
                    "directory.",
                    directory.string()));
    return kFailure;
  }
  std::vector<profile::NamedProfile> runs;
  for (const std::string& path : options.profiles) {
    absl::StatusOr<profile::Profile> profile = OpenWithProgress(path);
    if (!profile.ok()) return Fail(profile.status());
    runs.emplace_back(path, *std::move(profile));
  }
  const absl::Status status =
      profile::WriteProfileFile(directory / profile::kProfileFile, [&](profile::Database& merged) {
        using enum profile::Merging;
        return MergeProfiles(std::move(runs), options.is_mean ? kAverage : kJoinEvents, merged);
      });
  if (!status.ok() && !exists) fs::remove(directory, ignored);
  if (absl::IsUnavailable(status)) {
    PrintError(fmt::format("cannot write to {}: {}.\nChoose a writable place with room.",
                           directory.string(), std::string(status.message())));
    return kFailure;
  }
  if (!status.ok()) return Fail(status);
  std::cout << "Next: stallprof report " << report::Printable(report::ShellQuoted(directory))
            << '\n';
  return FinishOutput(std::cout, "standard output");
}

}  // namespace stallprof::cli
