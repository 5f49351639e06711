#include "profile/open.h"

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include <cstdlib>
#include <thread>

#include "recording/launch.h"

namespace stallprof::profile {
namespace {

namespace fs = std::filesystem;

absl::StatusOr<Profile> LoadFile(const fs::path& path) {
  // Absolute, because SQLite gives some relative names a meaning of their own.
  return Profile::Load(std::make_unique<Database>(fs::absolute(path), Database::Mode::kRead), path);
}

std::optional<fs::path> CachedProfilePath(const fs::path& directory) {
  const char* cache = std::getenv("XDG_CACHE_HOME");
  const char* home = std::getenv("HOME");
  const bool has_cache = cache != nullptr && *cache == '/';
  if (!has_cache && (home == nullptr || *home != '/')) return std::nullopt;
  struct stat job {};
  stat((directory / recording::kJobFile).c_str(), &job);
  std::error_code ignored;
  const std::string key = fmt::format("{} {}.{}", fs::canonical(directory, ignored).string(),
                                      job.st_mtim.tv_sec, job.st_mtim.tv_nsec);
  return (has_cache ? fs::path(cache) : fs::path(home) / ".cache") / "stallprof" /
         fmt::format("{:016x}.db", XXH3_64bits(key.data(), key.size()));
}

absl::StatusOr<Profile> OpenDirectory(const fs::path& directory, const Progress& progress) {
  const absl::StatusOr<RunFiles> files = ListRunFiles(directory);
  if (!files.ok()) return files.status();
  std::vector<fs::path> places = {directory / kProfileFile};
  std::error_code ignored;
  if (files->launches.empty()) {
    if (fs::exists(places[0], ignored)) return LoadFile(places[0]);
    return absl::NotFoundError(fmt::format(
        "{} holds no run.\nName a directory that `stallprof run` made, or a profile.db.",
        directory.string()));
  }
  if (const std::optional<fs::path> cached = CachedProfilePath(directory))
    places.push_back(*cached);

  for (const fs::path& place : places) {
    if (!fs::is_regular_file(place, ignored)) continue;
    absl::StatusOr<Profile> profile = LoadFile(place);
    const bool is_current = profile.ok() && !profile->catalog().run.live &&
                            profile->catalog().run.recordings == files->digest;
    if (is_current || absl::IsFailedPrecondition(profile.status())) return profile;
  }
  for (const fs::path& place : places) {
    absl::Status built = WriteProfileFile(
        place, [&](Database& database) { return BuildProfile(*files, database, progress); });
    if (built.ok()) return LoadFile(place);
    if (!absl::IsUnavailable(built)) return built;
  }
  auto database = std::make_unique<Database>("", Database::Mode::kInMemory);
  if (absl::Status built = BuildProfile(*files, *database, progress); !built.ok()) return built;
  return Profile::Load(std::move(database), directory);
}

}  // namespace

absl::Status WriteProfileFile(const fs::path& path,
                              absl::FunctionRef<absl::Status(Database&)> fill) {
  std::error_code error;
  fs::create_directories(path.parent_path(), error);
  const fs::path partial = fs::absolute(path).replace_filename(
      fmt::format(".{}.{}.{}", path.filename().string(), recording::HostName(), getpid()));
  fs::remove(partial, error);
  absl::Status status;
  {
    Database database(partial, Database::Mode::kCreate);
    status = fill(database);
  }
  if (status.ok()) fs::rename(partial, path, error);
  if (status.ok() && error) status = absl::UnavailableError(error.message());
  fs::remove(partial, error);
  return status;
}

absl::StatusOr<Profile> OpenProfile(const fs::path& path, const Progress& progress) {
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (fs::is_directory(status)) return OpenDirectory(path, progress);
  if (fs::is_regular_file(status)) return LoadFile(path);
  return absl::NotFoundError(fmt::format(
      "cannot open {}: {}.\nName a directory that `stallprof run` made, or a profile.db.",
      path.string(), error ? error.message() : "it is not a file"));
}

absl::StatusOr<fs::path> NewestRun(const fs::path& directory) {
  std::optional<std::pair<fs::file_time_type, fs::path>> newest;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(directory, error)) {
    const fs::file_time_type started =
        fs::last_write_time(entry.path() / recording::kJobFile, error);
    if (error || (newest && started < newest->first)) continue;
    const absl::StatusOr<RunFiles> files = ListRunFiles(entry.path());
    if (files.ok() && !files->launches.empty()) newest = {started, entry.path().lexically_normal()};
  }
  if (newest) return newest->second;
  return absl::NotFoundError(
      "there is no run in this directory.\nName a run's directory, or make one with "
      "`stallprof run PROGRAM`.");
}

void WaitForRanks(const fs::path& directory, int ranks, std::chrono::milliseconds patience) {
  const auto deadline = std::chrono::steady_clock::now() + patience;
  for (int rank = 0; rank < ranks && std::chrono::steady_clock::now() < deadline;) {
    const absl::StatusOr<recording::LaunchFile> file =
        recording::ReadLaunchFile(recording::LaunchPath(directory, rank));
    if (file.ok() && file->outcome) {
      ++rank;
    } else {
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
  }
}

}  // namespace stallprof::profile
