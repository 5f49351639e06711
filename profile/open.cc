#include "profile/open.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <thread>

#include "os/environment.h"
#include "recording/launch.h"

namespace stallprof::profile {
namespace {

namespace fs = std::filesystem;

absl::StatusOr<Profile> LoadFile(const fs::path& path) {
  // Absolute, because SQLite gives some relative names a meaning of their own.
  return Profile::Load(std::make_unique<Database>(fs::absolute(path), Database::Mode::kRead), path);
}

std::optional<fs::path> CachedProfilePath(const fs::path& directory) {
  const std::optional<fs::path> cache = os::UserDirectory("XDG_CACHE_HOME", ".cache");
  if (!cache) return std::nullopt;
  struct stat job {};
  stat((directory / recording::kJobFile).c_str(), &job);
  std::error_code ignored;
  const std::string key = fmt::format("{} {}.{}", fs::canonical(directory, ignored).string(),
                                      job.st_mtim.tv_sec, job.st_mtim.tv_nsec);
  return *cache / fmt::format("{:016x}.db", XXH3_64bits(key.data(), key.size()));
}

// Profiles that nobody has opened for a month make room.
void PrepareCache(const fs::path& cache) {
  std::error_code ignored;
  fs::create_directories(cache, ignored);
  fs::permissions(cache, fs::perms::owner_all, ignored);
  const fs::file_time_type stale = fs::file_time_type::clock::now() - std::chrono::days(30);
  for (const fs::directory_entry& entry : fs::directory_iterator(cache, ignored)) {
    const std::string stem = entry.path().stem();
    const bool is_ours = entry.path().extension() == ".db" && stem.size() == 16 &&
                         std::ranges::all_of(stem, absl::ascii_isxdigit);
    if (is_ours && entry.last_write_time(ignored) < stale) fs::remove(entry, ignored);
  }
}

// The process's id and a random part follow.
std::string PartialPrefix() { return fmt::format(".partial-{}@", recording::HostName()); }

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
    if (is_current && place != places[0]) {
      fs::last_write_time(place, fs::file_time_type::clock::now(), ignored);
    }
    if (is_current || absl::IsFailedPrecondition(profile.status())) return profile;
  }
  for (const fs::path& place : places) {
    if (place != places[0]) PrepareCache(place.parent_path());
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

void RemoveAbandonedProfiles(const fs::path& directory) {
  const std::string prefix = PartialPrefix();
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(directory, ignored)) {
    const std::string name = entry.path().filename();
    const int pid = name.starts_with(prefix) ? std::atoi(&name[prefix.size()]) : 0;
    if (pid <= 0 || entry.is_symlink(ignored) || recording::ProcessStartTicks(pid)) continue;
    fs::remove(entry.path() / kProfileFile, ignored);
    rmdir(entry.path().c_str());
  }
}

absl::Status WriteProfileFile(const fs::path& path,
                              absl::FunctionRef<absl::Status(Database&)> fill) {
  const fs::path directory = fs::absolute(path).parent_path();
  const auto unwritable = [&path](const std::string& cause) {
    return absl::UnavailableError(fmt::format(
        "cannot write {}: {}.\nChoose a writable place with room.", path.string(), cause));
  };
  std::error_code error;
  fs::create_directories(directory, error);
  RemoveAbandonedProfiles(directory);
  // SQLite would follow a link that another user had put in its way, so it works where none can.
  std::string place = directory / fmt::format("{}{}-XXXXXX", PartialPrefix(), getpid());
  if (mkdtemp(place.data()) == nullptr) return unwritable(std::strerror(errno));
  const fs::path partial = fs::path(place) / kProfileFile;
  absl::Status status;
  {
    Database database(partial, Database::Mode::kCreate);
    status = database.status().ok() ? fill(database) : database.status();
    if (!database.status().ok()) status = unwritable(std::string(database.status().message()));
  }
  if (status.ok()) fs::rename(partial, path, error);
  if (status.ok() && error) status = unwritable(error.message());
  fs::remove_all(place, error);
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
  std::optional<std::pair<std::tuple<bool, std::time_t, long>, fs::path>> newest;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(directory, ignored)) {
    struct stat job {};
    if (lstat((entry.path() / recording::kJobFile).c_str(), &job) != 0) continue;
    const bool is_trusted = job.st_uid == geteuid() || job.st_uid == 0;  // As after sudo.
    const std::tuple rank(is_trusted, job.st_mtim.tv_sec, job.st_mtim.tv_nsec);
    if (newest && rank < newest->first) continue;
    const absl::StatusOr<RunFiles> files = ListRunFiles(entry.path());
    if (files.ok() && !files->launches.empty()) newest = {rank, entry.path().lexically_normal()};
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
