// Builds the profile of a run again and again while that grows. It reads each chunk of a recording
// once, and opens each binary once.
#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <set>
#include <string>

#include "profile/builder.h"
#include "profile/profile.h"

namespace stallprof::profile {

class Follower {
 public:
  explicit Follower(std::filesystem::path directory);

  // Nothing if there is nothing new, or nothing yet. The profile is in memory.
  absl::StatusOr<std::optional<Profile>> Next();

  // Whether the last profile was of a run that could grow no more.
  bool has_ended() const { return has_ended_; }

 private:
  bool HasEnded(const RunFiles& files);

  const std::filesystem::path directory_;
  BuildMemory memory_;
  std::string digest_;
  std::set<std::string> ended_;  // Launchers.
  bool has_ended_ = false;
};

}  // namespace stallprof::profile
