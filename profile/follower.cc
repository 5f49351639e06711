#include "profile/follower.h"

#include <algorithm>

#include "recording/launch.h"

namespace stallprof::profile {

Follower::Follower(std::filesystem::path directory) : directory_(std::move(directory)) {}

// Of a launcher on another host, only its outcome can tell.
bool Follower::HasEnded(const RunFiles& files) {
  for (const auto& [name, images] : files.launches) {
    if (ended_.contains(name)) continue;
    const absl::StatusOr<recording::LaunchFile> file = recording::ReadLaunchFile(directory_ / name);
    if (!file.ok() || !file->launch) return false;
    const recording::Launch& launch = *file->launch;
    const bool is_gone =
        launch.host == recording::HostName() &&
        recording::ProcessStartTicks(launch.launcher_pid) != launch.launcher_start_ticks;
    if (!file->outcome && !is_gone) return false;
    ended_.insert(name);
  }
  return !ended_.empty();
}

absl::StatusOr<std::optional<Profile>> Follower::Next() {
  absl::StatusOr<RunFiles> files = ListRunFiles(directory_);
  if (!files.ok()) return files.status();
  has_ended_ = HasEnded(*files);
  if (has_ended_) files = ListRunFiles(directory_);
  if (!files.ok()) return files.status();
  if (!has_ended_ && (files->image_bytes == 0 || files->digest == digest_)) return std::nullopt;
  digest_ = files->digest;
  auto database = std::make_unique<Database>("", Database::Mode::kInMemory);
  if (absl::Status built = BuildProfile(*files, *database, {}, &memory_); !built.ok()) return built;
  return Profile::Load(std::move(database), directory_);
}

}  // namespace stallprof::profile
