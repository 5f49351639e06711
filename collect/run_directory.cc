#include "collect/run_directory.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cstring>
#include <fstream>
#include <thread>

#include "recording/launch.h"

namespace stallprof::collect {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kClaimPrefix = ".claim-";
constexpr std::size_t kLaunchFileReserveBytes = std::size_t{16} * 1024;

absl::Status Unwritable(const fs::path& directory, std::string_view cause) {
  return absl::PermissionDeniedError(
      fmt::format("cannot write the run to {}: {}.\nChoose a writable place with -o DIR.",
                  directory.string(), cause));
}

absl::Status Used(const fs::path& directory, std::string_view content) {
  return absl::AlreadyExistsError(
      fmt::format("{} already holds {}, and nothing is ever overwritten.\nGive -o a new or empty "
                  "directory, or leave it out.",
                  directory.string(), content));
}

bool HoldsOnlyClaims(const fs::path& directory) {
  std::error_code error;
  return std::ranges::all_of(fs::directory_iterator(directory, error), [](const auto& entry) {
    return entry.path().filename().string().starts_with(kClaimPrefix);
  });
}

// Returns 0 or an errno value.
int WriteNewFile(const fs::path& path, const std::string& text) {
  const int descriptor = open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (descriptor < 0) return errno;
  errno = ENOSPC;
  int error = write(descriptor, text.data(), text.size()) == std::ssize(text) ? 0 : errno;
  if (close(descriptor) != 0 && error == 0) error = errno;
  if (error != 0) unlink(path.c_str());
  return error;
}

fs::path OwnClaim(const fs::path& directory) {
  return directory / fmt::format("{}{}-{}", kClaimPrefix, recording::HostName(), getpid());
}

// A default name can be guessed, and so be taken first in a shared place. Where the file system
// maps users, as NFS does with root, only a new file shows which owner is ours.
bool IsAnothers(const fs::path& directory) {
  struct stat found {};
  if (lstat(directory.c_str(), &found) != 0 || found.st_uid == geteuid()) return false;
  const fs::path trial = OwnClaim(directory);
  if (!S_ISDIR(found.st_mode) || WriteNewFile(trial, "") != 0) return true;
  struct stat ours {};
  lstat(trial.c_str(), &ours);
  unlink(trial.c_str());
  return ours.st_uid != found.st_uid;
}

// A link makes the file appear whole. Where there are no links, readers wait for its newline.
int PublishKey(const fs::path& directory, const std::string& line) {
  const fs::path claim = OwnClaim(directory);
  const fs::path job_file = directory / recording::kJobFile;
  if (const int error = WriteNewFile(claim, line)) return error;
  int error = link(claim.c_str(), job_file.c_str()) == 0 ? 0 : errno;
  unlink(claim.c_str());
  if (error != 0 && error != EEXIST) error = WriteNewFile(job_file, line);
  return error == EEXIST ? 0 : error;
}

bool HasKey(const fs::path& directory, const std::string& key) {
  for (int attempt = 0; attempt < 20; ++attempt) {
    std::ifstream file(directory / recording::kJobFile);
    std::string line;
    if (std::getline(file, line) && !file.eof()) return line == key;
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return false;
}

absl::StatusOr<RunDirectory> Claim(const fs::path& directory, const Job& job) {
  std::error_code error;
  const bool created = fs::create_directories(directory, error);
  if (std::error_code ignored; !fs::is_directory(directory, ignored)) {
    return fs::exists(directory, ignored) ? Unwritable(directory, "it is not a directory")
                                          : Unwritable(directory, error.message());
  }
  // In this order, because other ranks add their files only after the key.
  if (HoldsOnlyClaims(directory)) {
    if (const int failure = PublishKey(directory, job.key + "\n")) {
      if (created) fs::remove(directory, error);
      return Unwritable(directory, std::strerror(failure));
    }
  } else if (!fs::is_regular_file(directory / recording::kJobFile, error)) {
    return Used(directory, "other files");
  }
  if (!HasKey(directory, job.key)) return Used(directory, "another run");

  const fs::path path = recording::LaunchPath(fs::absolute(directory), job.rank);
  absl::StatusOr<recording::FileWriter> file =
      recording::FileWriter::Create(path, kLaunchFileReserveBytes);
  if (absl::IsAlreadyExists(file.status())) {
    return Used(directory, fmt::format("a run of rank {}", job.rank));
  }
  if (!file.ok()) return Unwritable(directory, std::string(file.status().message()));
  return RunDirectory{directory, path, *std::move(file), created};
}

}  // namespace

absl::StatusOr<RunDirectory> ClaimRunDirectory(const fs::path& requested,
                                               const std::string& program, const Job& job) {
  if (!requested.empty()) return Claim(requested, job);
  constexpr std::size_t kLongestProgramName = 100;
  const std::string name =
      fmt::format("stallprof-{}-{}",
                  fs::path(program).filename().string().substr(0, kLongestProgramName), job.id);
  // All ranks of a job step past the same earlier runs, so they still meet.
  for (int attempt = 1;; ++attempt) {
    const std::string next = attempt == 1 ? name : fmt::format("{}-{}", name, attempt);
    if (IsAnothers(next)) continue;
    absl::StatusOr<RunDirectory> claimed = Claim(next, job);
    if (claimed.ok() && IsAnothers(next)) {  // It was taken just then.
      AbandonRunDirectory(*claimed);
    } else if (!absl::IsAlreadyExists(claimed.status())) {
      return claimed;
    }
  }
}

void AbandonRunDirectory(const RunDirectory& directory) {
  const fs::path path = directory.launch_path.parent_path();
  std::error_code error;
  fs::remove(directory.launch_path, error);
  if (std::distance(fs::directory_iterator(path, error), {}) != 1) return;  // Other ranks are in.
  fs::remove(path / recording::kJobFile, error);
  if (directory.created) fs::remove(path, error);
}

std::string ExplainFailedWrite(const absl::Status& failure) {
  return fmt::format(
      "the recording is incomplete: {}.\nFree some space or give -o another place, and run it "
      "again.",
      std::string(failure.message()));
}

}  // namespace stallprof::collect
