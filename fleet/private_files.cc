#include "fleet/private_files.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>

#include "os/files.h"

namespace stallprof::fleet {

namespace fs = std::filesystem;

absl::Status MakePrivateDirectory(const fs::path& path) {
  std::error_code ignored;
  const fs::path plain = (path / "").parent_path();
  fs::create_directories(plain.parent_path(), ignored);
  struct stat status {};
  if ((mkdir(plain.c_str(), 0700) != 0 && errno != EEXIST) || stat(plain.c_str(), &status) != 0 ||
      access((plain / ".").c_str(), W_OK) != 0) {
    return absl::UnavailableError(
        fmt::format("cannot use the directory {}: {}.\nName a writable one, with --store or as "
                    "state_directory in the settings.",
                    path.string(), std::strerror(errno)));
  }
  struct stat link {};
  lstat(plain.c_str(), &link);
  for (const uid_t owner : {status.st_uid, link.st_uid}) {
    if (owner == geteuid() || owner == 0) continue;
    return absl::PermissionDeniedError(
        fmt::format("{} belongs to user {}, who could plant or remove files there.\nRun the agent "
                    "as that user, or name a directory of your own.",
                    path.string(), owner));
  }
  if ((status.st_mode & S_IWOTH) == 0) return absl::OkStatus();
  return absl::PermissionDeniedError(fmt::format(
      "any user can write to {}, and so plant or remove files there.\nName a directory of your own "
      "inside it, or run `chmod o-w` on it.",
      path.string()));
}

absl::Status ReplaceFile(const fs::path& path, std::string_view content, bool is_durable,
                         unsigned mode) {
  const fs::path partial = fs::path(path).concat(".partial");
  unlink(partial.c_str());
  const os::Descriptor file(open(partial.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (file.is_open() && file.WriteAll(content) && fchmod(file.get(), mode) == 0 &&
      (!is_durable || fsync(file.get()) == 0) && rename(partial.c_str(), path.c_str()) == 0) {
    return absl::OkStatus();
  }
  absl::Status failure = absl::UnavailableError(
      fmt::format("cannot write {}: {}.\nMake room there, or check its permissions.", path.string(),
                  std::strerror(errno)));
  unlink(partial.c_str());
  return failure;
}

}  // namespace stallprof::fleet
