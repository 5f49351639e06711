#include "profile/merge/merge.h"

#include "cli/commands.h"
#include "cli/console.h"
#include "cli/output_files.h"

namespace stallprof::cli {

int Merge(const MergeOptions& options) {
  if (options.profiles.size() < 2) {
    PrintMessage("there is only one profile to merge.\nName two or more.");
    return kWrongUsage;
  }
  return WriteNewProfile(options.directory, [&](profile::Database& merged) {
    std::vector<profile::NamedProfile> runs;
    for (const std::string& path : options.profiles) {
      absl::StatusOr<profile::Profile> profile = OpenWithProgress(path);
      if (!profile.ok()) return profile.status();
      runs.emplace_back(path, *std::move(profile));
    }
    using enum profile::Merging;
    return MergeProfiles(std::move(runs), options.is_mean ? kAverage : kJoinEvents, merged);
  });
}

}  // namespace stallprof::cli
