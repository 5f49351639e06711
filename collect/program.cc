#include "collect/program.h"

#include <absl/strings/match.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "binary/elf_file.h"
#include "os/environment.h"
#include "os/process.h"

namespace stallprof::collect {
namespace {

namespace fs = std::filesystem;

// 0, or why `path` cannot be run.
int CheckExecutable(const fs::path& path) {
  struct stat file {};
  if (stat(path.c_str(), &file) != 0) return errno;
  if (S_ISDIR(file.st_mode)) return EISDIR;
  return S_ISREG(file.st_mode) && access(path.c_str(), X_OK) == 0 ? 0 : EACCES;
}

bool GainsPrivileges(const fs::path& path) {
  struct stat file {};
  struct statvfs mount {};
  if (stat(path.c_str(), &file) != 0 ||
      (statvfs(path.c_str(), &mount) == 0 && (mount.f_flag & ST_NOSUID) != 0)) {
    return false;
  }
  return ((file.st_mode & S_ISUID) != 0 && file.st_uid != getuid()) ||
         ((file.st_mode & S_ISGID) != 0 && file.st_gid != getgid()) ||
         (getuid() != 0 && getxattr(path.c_str(), "security.capability", nullptr, 0) > 0);
}

Program Inspect(const fs::path& path, const std::string& name) {
  Program program{path};
  const auto unsampled = [&](std::string_view cause, std::string_view remedy) {
    program.why_unsampled =
        fmt::format("{} {}, so it runs without being sampled. {}", name, cause, remedy);
    return program;
  };
  if (GainsPrivileges(path)) {
    return unsampled("is set-uid, set-gid or has capabilities", "Profile a plain copy of it.");
  }
  const std::unique_ptr<binary::ElfFile> elf = binary::ElfFile::Open(path);
  const std::unique_ptr<binary::ElfFile> own = binary::ElfFile::Open("/proc/self/exe");
  if (elf == nullptr || own == nullptr) return program;  // A script.
  const std::string loader = elf->Interpreter();
  if (loader.empty() && !absl::StrContains(fs::canonical(path).filename().string(), "ld-")) {
    program.is_static = true;
    return unsampled("is statically linked", "Link it without -static.");
  }
  if (elf->machine() != own->machine() || absl::StrContains(loader, "musl")) {
    program.preload_would_harm = true;
    return unsampled("was built for another architecture or C library",
                     "Build it for this machine's glibc.");
  }
  program.sets_asan_options = elf->Exports("__asan_default_options");
  return program;
}

}  // namespace

absl::Status ExecFailure(const std::string& name, int error) {
  std::error_code ignored;
  const bool is_here = fs::is_regular_file(name, ignored);
  const bool has_slash = absl::StrContains(name, '/');
  if (error != ENOENT && error != ENOTDIR) {
    return absl::PermissionDeniedError(
        fmt::format("cannot run {}: {}.\nName a program that you may execute (see chmod +x).", name,
                    std::strerror(error)));
  }
  if (is_here && has_slash) {
    return absl::NotFoundError(
        fmt::format("cannot run {}: its interpreter does not exist.\nCheck its #! line, also for "
                    "Windows line endings, or build it for this machine.",
                    name));
  }
  return absl::NotFoundError(fmt::format(
      "cannot run {}: {}.\n{}", name, has_slash ? "no such file" : "no such program in PATH",
      is_here ? fmt::format("For the file in this directory, write ./{}.", name)
              : "Check the name, or give the program's path."));
}

absl::StatusOr<Program> FindProgram(const std::string& name) {
  if (absl::StrContains(name, '/')) {
    if (const int error = CheckExecutable(name)) return ExecFailure(name, error);
    return Inspect(name, name);
  }
  int failure = ENOENT;
  const std::string search = os::Variable("PATH").value_or("/bin:/usr/bin");
  for (const absl::string_view entry : absl::StrSplit(search, ':')) {
    const fs::path path = fs::path(entry.empty() ? "." : std::string(entry)) / name;
    const int error = CheckExecutable(path);
    if (error == 0) return Inspect(path, name);
    if (std::error_code ignored; error == EACCES && fs::exists(path, ignored)) failure = error;
  }
  return ExecFailure(name, failure);
}

std::vector<std::string> LibrariesOf(const std::filesystem::path& program) {
  const std::unique_ptr<binary::ElfFile> elf = binary::ElfFile::Open(program);
  const std::string loader = elf == nullptr ? "" : elf->Interpreter();
  if (loader.empty()) return {};
  // A parallel file system can take long while a large job starts.
  const absl::StatusOr<os::Output> listing = os::OutputOf(
      {loader, "--list", fs::absolute(program)}, std::chrono::minutes(10), os::Errors::kShown);
  if (!listing.ok()) return {};
  std::vector<std::string> libraries;
  for (const absl::string_view line : absl::StrSplit(listing->text, '\n')) {
    const std::size_t arrow = line.find(" => ");
    const std::size_t end = line.rfind(" (0x");
    if (arrow < end && end != absl::string_view::npos) {
      libraries.emplace_back(line.substr(arrow + 4, end - arrow - 4));
    }
  }
  return libraries;
}

absl::StatusOr<fs::path> FindSamplerLibrary() {
  fs::path library = os::OwnFile("libstallprof-sampler.so");
  if (access(library.c_str(), R_OK) != 0) {
    return absl::FailedPreconditionError(
        fmt::format("cannot read {}: {}.\nKeep stallprof's bin and lib directories side by side.",
                    library.string(), std::strerror(errno)));
  }
  if (absl::StrContains(library.string(), ':')) {
    return absl::FailedPreconditionError(
        fmt::format("cannot preload {}: the loader takes ':' for a separator.\nMove stallprof to a "
                    "path without one.",
                    library.string()));
  }
  return library;
}

}  // namespace stallprof::collect
