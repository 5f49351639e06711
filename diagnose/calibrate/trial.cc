#include "diagnose/calibrate/trial.h"

#include <absl/strings/str_split.h>
#include <fmt/format.h>

#include <algorithm>
#include <fstream>
#include <limits>

#include "os/files.h"
#include "report/units.h"

namespace stallprof::diagnose {
namespace {

namespace fs = std::filesystem;

// A process's figures take in those of each child that it reaps. The second one also sees writes
// through a mapping.
struct Writes {
  std::optional<double> by_calls = os::NumberField("/proc/self/io", "wchar");
  std::optional<double> to_storage = os::NumberField("/proc/self/io", "write_bytes");
};

}  // namespace

absl::StatusOr<Trial> TryAlone(CoRun alone, Workbench& workbench,
                               absl::FunctionRef<void()> on_wait) {
  alone.keeps_output = true;
  const Writes before;
  const auto start = std::chrono::steady_clock::now();
  const absl::StatusOr<std::vector<Ending>> endings = RunTogether(alone, workbench, on_wait);
  if (!endings.ok()) return endings.status();
  const Writes after;
  const Ending& ending = endings->front();
  Trial trial{std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count(),
              ending.cpu_seconds, ending.peak_bytes};
  if (!before.by_calls || !after.by_calls || !before.to_storage || !after.to_storage) return trial;
  const double beyond_output =
      *after.by_calls - *before.by_calls - static_cast<double>(ending.output_bytes);
  trial.written_bytes = beyond_output > 0 ? beyond_output : *after.to_storage - *before.to_storage;
  return trial;
}

double AvailableBytes(const fs::path& root) {
  double bytes = 1024 * static_cast<double>(
                            os::NumberField(root / "proc/meminfo", "MemAvailable").value_or(0));
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3 || (!fields[1].empty() && fields[1] != "memory")) continue;
    const char* name = fields[1].empty() ? "memory.max" : "memory.limit_in_bytes";
    for (fs::path group = fs::path(fields[2]).relative_path();; group = group.parent_path()) {
      double limit = 0;
      if (std::ifstream(root / "sys/fs/cgroup" / fields[1] / group / name) >> limit) {
        bytes = std::min(bytes, limit);
      }
      if (group.empty()) break;
    }
  }
  return bytes;
}

Arrangement Arrange(const Trial& trial, Company company, double available_bytes) {
  // Half is left, since a program of several processes needs more than its largest.
  const auto fitting = static_cast<std::size_t>(
      std::min<double>(available_bytes / 2 / std::max(trial.peak_bytes, 1.0), kMostCopies));
  if (company == Company::kSerial) return {1};
  if (company == Company::kTogether) return {std::max(fitting, kFewestCopies)};
  if (!trial.written_bytes) return {1, "this kernel does not say whether it writes files"};
  if (*trial.written_bytes > 0) {
    return {1, fmt::format("it wrote {} to files, pipes or sockets",
                           report::FormatBytes(*trial.written_bytes))};
  }
  if (fitting >= kFewestCopies) return {fitting};
  return {1,
          fmt::format("it needs {} of the {} of memory here", report::FormatBytes(trial.peak_bytes),
                      report::FormatBytes(available_bytes))};
}

}  // namespace stallprof::diagnose
