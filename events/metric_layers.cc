#include "events/metric_layers.h"

#include <absl/strings/match.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "events/spelling.h"
#include "os/environment.h"

namespace stallprof::events {
namespace {

namespace fs = std::filesystem;

absl::StatusOr<std::vector<fs::path>> FilesIn(const fs::path& directory, std::string_view remedy) {
  std::vector<fs::path> paths;
  std::error_code error;
  for (fs::directory_iterator entry(directory, error), end; !error && entry != end;
       entry.increment(error)) {
    const std::string name = entry->path().filename();
    std::error_code ignored;
    // Editors and macOS leave hidden files with the same ending.
    if (absl::EndsWithIgnoreCase(name, ".toml") && name[0] != '.' &&
        entry->is_regular_file(ignored)) {
      paths.push_back(entry->path());
    }
  }
  if (error) {
    return absl::InvalidArgumentError(fmt::format("cannot list the metric files in {}: {}.\n{}",
                                                  directory.string(), error.message(), remedy));
  }
  std::sort(paths.begin(), paths.end());
  return paths;
}

absl::StatusOr<std::vector<MetricFile>> ReadUserFiles(const std::vector<fs::path>& given) {
  std::vector<MetricFile> files;
  for (const fs::path& place : given) {
    std::error_code ignored;
    const absl::StatusOr<std::vector<fs::path>> paths =
        fs::is_directory(place, ignored) ? FilesIn(place, "Check the directory's permissions.")
                                         : std::vector{place};
    if (!paths.ok()) return paths.status();
    for (const fs::path& path : *paths) {
      absl::StatusOr<MetricFile> file = ReadMetricFile(path);
      if (!file.ok()) return file.status();
      std::erase_if(
          files, [&path](const MetricFile& read) { return read.path.native() == path.native(); });
      files.push_back(*std::move(file));
    }
  }
  return files;
}

absl::StatusOr<fs::path> BaseOf(const MetricFile& file, const std::vector<fs::path>& own) {
  std::vector<std::string> names;
  for (const fs::path& path : own) {
    if (path.stem() == file.extends || path.filename() == file.extends) return path;
    names.push_back(path.stem());
  }
  return file.Error(
      file.extends_line, fmt::format("stallprof has no metric file '{}' to extend", file.extends),
      NearestOr(file.extends, names, fmt::format("Its files are: {}.", fmt::join(names, ", "))));
}

// Empty if no file is for this CPU.
absl::StatusOr<fs::path> FamilyFileFor(const Cpu& cpu, const std::vector<fs::path>& own) {
  for (const fs::path& path : own) {
    const absl::StatusOr<MetricFile> head = ReadMetricFileHead(path);
    if (!head.ok()) return head.status();
    if (head->Matches(cpu.id)) return path;
  }
  return fs::path();
}

// The generic file first and the family's own last. `chooser`, if any, names the family.
absl::StatusOr<std::vector<MetricFile>> ReadOwnFiles(const Cpu& cpu, const fs::path& directory,
                                                     const MetricFile* chooser) {
  const absl::StatusOr<std::vector<fs::path>> own =
      FilesIn(directory, "Keep stallprof's bin and lib directories together, or build it again.");
  if (!own.ok()) return own.status();
  const fs::path generic = directory / fmt::format("{}.toml", kGenericFamily);
  std::vector<MetricFile> files;
  absl::StatusOr<fs::path> next =
      chooser != nullptr ? BaseOf(*chooser, *own) : FamilyFileFor(cpu, *own);
  while (files.empty() || files.back().path != generic) {
    if (!next.ok()) return next.status();
    if (std::any_of(files.begin(), files.end(),
                    [&next](const MetricFile& file) { return file.path == *next; })) {
      return files.back().Error(files.back().extends_line, "the file extends itself",
                                "Remove `extends` from one of the files in the circle.");
    }
    absl::StatusOr<MetricFile> file = ReadMetricFile(next->empty() ? generic : *next);
    if (!file.ok()) return file.status();
    next = file->extends.empty() ? generic : BaseOf(*file, *own);
    files.push_back(*std::move(file));
  }
  std::reverse(files.begin(), files.end());
  return files;
}

}  // namespace

bool Applies(const MetricFile& user_file, const Cpu& cpu) {
  return user_file.cpus.empty() || user_file.Matches(cpu.id);
}

MetricFiles FindMetricFiles() {
  MetricFiles files{os::OwnFile("metrics")};
  const std::optional<fs::path> own = os::UserDirectory("XDG_CONFIG_HOME", ".config");
  if (std::error_code ignored; own && fs::is_directory(*own / "metrics", ignored)) {
    files.users.push_back(*own / "metrics");
  }
  const std::vector<std::string> listed = os::PathList("STALLPROF_METRICS_PATH");
  files.users.insert(files.users.end(), listed.begin(), listed.end());
  return files;
}

absl::StatusOr<MetricLayers> ReadMetricLayers(const Cpu& cpu, const MetricFiles& files) {
  absl::StatusOr<std::vector<MetricFile>> users = ReadUserFiles(files.users);
  if (!users.ok()) return users.status();
  const MetricFile* chooser = nullptr;
  for (const MetricFile& file : *users) {
    if (Applies(file, cpu) && !file.extends.empty()) chooser = &file;
  }
  absl::StatusOr<std::vector<MetricFile>> own = ReadOwnFiles(cpu, files.own_directory, chooser);
  if (!own.ok()) return own.status();
  return MetricLayers{*std::move(own), *std::move(users)};
}

}  // namespace stallprof::events
