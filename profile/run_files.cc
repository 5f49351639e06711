#include "profile/run_files.h"

#include <absl/strings/numbers.h>
#include <dirent.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <xxhash.h>

#include <cerrno>
#include <cstring>
#include <memory>
#include <optional>
#include <string_view>

#include "recording/launch.h"

namespace stallprof::profile {
namespace {

struct FileName {
  std::string launch;
  std::optional<std::uint32_t> serial;  // Nothing for the launcher's own file.
};

std::optional<FileName> Parse(std::string_view name) {
  if (name.ends_with(recording::kLaunchExtension)) return FileName{std::string(name)};
  if (!name.ends_with(recording::kProcessExtension)) return std::nullopt;
  name.remove_suffix(std::strlen(recording::kProcessExtension));
  const std::size_t dot = name.rfind('.');
  std::uint32_t serial = 0;
  if (dot == std::string_view::npos || dot == 0 ||
      !absl::SimpleAtoi(std::string(name.substr(dot + 1)), &serial)) {
    return std::nullopt;
  }
  return FileName{std::string(name.substr(0, dot)) + recording::kLaunchExtension, serial};
}

struct CloseDirectory {
  void operator()(DIR* directory) const { closedir(directory); }
};

}  // namespace

// Without std::filesystem, whose paths would take longer than the system calls.
absl::StatusOr<RunFiles> ListRunFiles(const std::filesystem::path& directory) {
  const std::unique_ptr<DIR, CloseDirectory> listing(opendir(directory.c_str()));
  if (listing == nullptr) {
    return absl::PermissionDeniedError(fmt::format("cannot read {}: {}.\nCheck its permissions.",
                                                   directory.string(), std::strerror(errno)));
  }
  RunFiles files{directory};
  std::uint64_t digest = 0;
  while (const dirent* entry = readdir(listing.get())) {
    const std::string_view name = entry->d_name;
    const std::optional<FileName> parsed = Parse(name);
    struct stat file {};
    if (!parsed || fstatat(dirfd(listing.get()), entry->d_name, &file, 0) != 0 ||
        !S_ISREG(file.st_mode)) {
      continue;
    }
    const auto bytes = static_cast<std::uint64_t>(file.st_size);
    auto& images = files.launches[parsed->launch];
    if (parsed->serial) {
      images[*parsed->serial] = {std::string(name), bytes};
      files.image_bytes += bytes;
    }
    digest += XXH3_64bits_withSeed(name.data(), name.size(), bytes);
  }
  files.digest = fmt::format("{:016x}", digest);
  return files;
}

}  // namespace stallprof::profile
