#include "cli/output_files.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <fstream>
#include <iostream>

#include "cli/console.h"
#include "os/files.h"
#include "profile/open.h"
#include "recording/file.h"
#include "report/units.h"

namespace stallprof::cli {
namespace {

bool HoldsMeasurements(const std::string& path) {
  if (std::error_code ignored; !std::filesystem::is_regular_file(path, ignored)) return false;
  std::string start(16, ' ');
  std::ifstream(path).read(start.data(), std::ssize(start));
  return start.starts_with("SQLite format 3") || start.starts_with(recording::kFileMagic.data());
}

absl::Status Unwritable(const std::string& path) {
  return absl::UnavailableError(
      fmt::format("cannot write to {}: {}.\nGive -o a writable place with room.", path,
                  errno == ELOOP ? "it is a link" : std::strerror(errno)));
}

// Whether a new file can take its place with no loss: of its owner, links or access list.
bool IsReplaceable(const std::string& path, struct stat& old) {
  return lstat(path.c_str(), &old) == 0 && S_ISREG(old.st_mode) && old.st_uid == geteuid() &&
         old.st_nlink == 1 && access(path.c_str(), W_OK) == 0 &&
         getxattr(path.c_str(), "system.posix_acl_access", nullptr, 0) < 0;
}

// A new file beside it, with its mode. Empty if it is to be written in place.
absl::StatusOr<std::string> DraftFor(const std::string& path) {
  struct stat old {};
  if (!IsReplaceable(path, old)) return "";
  std::string name = path + ".XXXXXX";
  const os::Descriptor draft(mkstemp(name.data()));
  if (!draft.is_open() && (errno == ENOSPC || errno == EDQUOT)) return Unwritable(path);
  if (!draft.is_open()) return "";
  // A group that we are no member of cannot be kept, and another must not get its rights.
  const bool keeps_group = fchown(draft.get(), old.st_uid, old.st_gid) == 0;
  fchmod(draft.get(), old.st_mode & (keeps_group ? 0777 : 0707));
  return name;
}

bool PutInPlace(const std::string& draft, const std::string& path) {
  if (rename(draft.c_str(), path.c_str()) == 0) return true;
  // It is mounted there, as into a container.
  std::error_code error;
  return errno == EBUSY &&
         std::filesystem::copy_file(draft, path, std::filesystem::copy_options::overwrite_existing,
                                    error) &&
         unlink(draft.c_str()) == 0;
}

int WriteTo(std::ostream& out, const std::string& name,
            absl::FunctionRef<absl::Status(std::ostream&)> write) {
  const absl::Status status = out ? write(out) : absl::OkStatus();
  return status.ok() ? FinishOutput(out, name) : Fail(status);
}

}  // namespace

int WriteOutput(const std::string& path, absl::FunctionRef<absl::Status(std::ostream&)> write) {
  if (path.empty() || path == "-") return WriteTo(std::cout, "standard output", write);
  if (HoldsMeasurements(path)) {
    return Fail(absl::AlreadyExistsError(fmt::format(
        "{} is a database or a recording, and would be lost.\nGive -o another name.", path)));
  }
  std::error_code ignored;
  const bool is_new = !exists(std::filesystem::symlink_status(path, ignored));
  const absl::StatusOr<std::string> made = DraftFor(path);
  if (!made.ok()) return Fail(made.status());
  const std::string& draft = *made;
  const std::string& place = draft.empty() ? path : draft;
  std::ofstream file(place);
  int exit_code = WriteTo(file, path, write);
  if (exit_code == 0) {
    file.close();
    if (!file || (!draft.empty() && !PutInPlace(draft, path))) {
      exit_code = Fail(Unwritable(path));
    }
  }
  if (exit_code != 0 && (is_new || !draft.empty())) unlink(place.c_str());
  return exit_code;
}

int WriteUnderGuessableName(const std::string& path, std::string_view content) {
  os::Descriptor file(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW, 0666));
  // Network file systems report a full disk only on closing.
  if (file.is_open() && file.WriteAll(content) && close(file.Release()) == 0) return 0;
  return Fail(Unwritable(path));
}

int WriteNewProfile(const std::filesystem::path& directory,
                    absl::FunctionRef<absl::Status(profile::Database&)> fill) {
  namespace fs = std::filesystem;
  std::error_code ignored;
  const bool exists = fs::exists(directory, ignored);
  profile::RemoveAbandonedProfiles(directory);
  if (directory.empty() ||
      (exists && !(fs::is_directory(directory, ignored) && fs::is_empty(directory, ignored)))) {
    return Fail(absl::AlreadyExistsError(fmt::format(
        "'{}' is in use, and nothing is overwritten.\nGive -o a new or empty directory.",
        directory.string())));
  }
  const absl::Status status = profile::WriteProfileFile(directory / profile::kProfileFile, fill);
  if (!status.ok() && !exists) fs::remove(directory, ignored);
  if (!status.ok()) return Fail(status);
  std::cout << "Next: stallprof report " << report::Printable(report::ShellQuoted(directory))
            << '\n';
  return FinishOutput(std::cout, "standard output");
}

std::string RunName(const std::filesystem::path& profile) {
  std::error_code ignored;
  std::filesystem::path path = std::filesystem::absolute(profile, ignored).lexically_normal();
  if (!path.has_filename() || path.filename() == profile::kProfileFile) path = path.parent_path();
  return path.extension() == ".db" ? path.stem() : path.filename();
}

}  // namespace stallprof::cli
