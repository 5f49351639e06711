#include "cli/selection_options.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>

#include <chrono>
#include <set>
#include <thread>

#include "cli/commands.h"
#include "cli/console.h"
#include "cli/output_files.h"
#include "cli/times.h"
#include "profile/follower.h"
#include "profile/open.h"

namespace stallprof::cli {
namespace {

absl::Status ParseTime(const char* flag, const std::string& text,
                       std::optional<std::int64_t>& time_ns) {
  if (text.empty()) return absl::OkStatus();
  time_ns = ParseNanoseconds(text);
  if (!time_ns) {
    return absl::InvalidArgumentError(fmt::format(
        "{} {} is not a time.\nGive a time since the run's start, such as 2.5, 300ms or 1m30s.",
        flag, text));
  }
  return absl::OkStatus();
}

absl::StatusOr<analysis::Filter> ParseFilter(const SelectionOptions& options) {
  analysis::Filter filter = options.filter;
  for (const std::string& text : options.ranks) {
    const std::vector<std::string> ends = absl::StrSplit(text, absl::MaxSplits('-', 1));
    auto& [first, last] = filter.ranks.emplace_back();
    if (!absl::SimpleAtoi(ends.front(), &first) || !absl::SimpleAtoi(ends.back(), &last) ||
        last < first) {
      return absl::InvalidArgumentError(fmt::format(
          "--rank {} is not a rank.\nGive numbers and ranges, such as 3 or 0,4-7.", text));
    }
  }
  absl::Status status = ParseTime("--from", options.from, filter.from_ns);
  status.Update(ParseTime("--until", options.until, filter.until_ns));
  if (!status.ok()) return status;
  if (filter.from_ns && filter.until_ns && *filter.until_ns <= *filter.from_ns) {
    return absl::InvalidArgumentError("--until is not after --from.\nExchange the two times.");
  }
  absl::StatusOr<std::vector<analysis::Area>> areas = analysis::ReadAreas(options.area_files);
  if (!areas.ok()) return areas.status();
  filter.areas = *std::move(areas);
  return filter;
}

absl::StatusOr<std::filesystem::path> PathOf(const SelectionOptions& options) {
  return options.profile.empty() ? profile::NewestRun(".") : std::filesystem::path(options.profile);
}

}  // namespace

int WithSelection(const SelectionOptions& options,
                  absl::FunctionRef<int(const analysis::Selection&, const std::string&)> use) {
  const absl::StatusOr<analysis::Filter> filter = ParseFilter(options);
  if (!filter.ok()) return Fail(filter.status(), kWrongUsage);
  const absl::StatusOr<std::filesystem::path> path = PathOf(options);
  if (!path.ok()) return Fail(path.status());
  const absl::StatusOr<profile::Profile> profile = OpenWithProgress(*path);
  if (!profile.ok()) return Fail(profile.status());
  const absl::StatusOr<analysis::Selection> selection =
      analysis::Selection::Make(*profile, *filter);
  if (!selection.ok()) return Fail(selection.status());
  return use(*selection, *path);
}

int FollowSelection(const SelectionOptions& options,
                    absl::FunctionRef<int(const analysis::Selection&, const std::string&)> use) {
  using namespace std::chrono_literals;
  using Clock = std::chrono::steady_clock;
  const absl::StatusOr<analysis::Filter> filter = ParseFilter(options);
  if (!filter.ok()) return Fail(filter.status(), kWrongUsage);
  // The run may have been started just before this.
  absl::StatusOr<std::filesystem::path> path;
  for (const Clock::time_point end = Clock::now() + 3s;; std::this_thread::sleep_for(50ms)) {
    path = PathOf(options);
    const absl::StatusOr<profile::RunFiles> files = profile::ListRunFiles(path.value_or(""));
    if (files.ok() && !files->launches.empty()) break;
    std::error_code ignored;
    const bool is_finished =
        path.ok() && (std::filesystem::is_regular_file(*path, ignored) ||
                      std::filesystem::exists(*path / profile::kProfileFile, ignored));
    if (is_finished || Clock::now() > end) return WithSelection(options, use);
  }
  profile::Follower follower(*path);
  for (std::string waiting;;) {
    const Clock::time_point start = Clock::now();
    const absl::StatusOr<std::optional<profile::Profile>> profile = follower.Next();
    if (!profile.ok()) return Fail(profile.status());
    if (*profile) {
      const auto selection = analysis::Selection::Make(**profile, *filter);
      if (selection.ok()) {
        if (const int code = use(*selection, *path); code != 0 || follower.has_ended()) return code;
      } else if (follower.has_ended()) {
        return Fail(selection.status());
      } else if (waiting.empty()) {
        PrintMessage(waiting = std::string(selection.status().message()) + "\nWaiting for it.");
      }
    }
    // It may share the cores with the job, so it rests nine times as long as it works.
    std::this_thread::sleep_for(
        std::max<Clock::duration>(*profile ? 1s : 250ms, 9 * (Clock::now() - start)));
  }
}

int WithRuns(
    const std::vector<std::string>& profiles, const SelectionOptions& options,
    absl::FunctionRef<int(const std::vector<analysis::ComparedRun>&, const analysis::Filter&)>
        use) {
  const absl::StatusOr<analysis::Filter> filter = ParseFilter(options);
  if (!filter.ok()) return Fail(filter.status(), kWrongUsage);
  std::vector<analysis::ComparedRun> runs;
  for (const std::string& path : profiles) {
    absl::StatusOr<profile::Profile> profile = OpenWithProgress(path);
    if (!profile.ok()) return Fail(profile.status());
    absl::StatusOr<std::vector<profile::NamedProfile>> repeats = profile::RepeatsOf(*profile);
    if (!repeats.ok()) return Fail(repeats.status());
    runs.push_back({RunName(path), *std::move(profile), *std::move(repeats)});
  }
  std::set<std::string> names;
  for (const analysis::ComparedRun& run : runs) names.insert(run.name);
  for (std::size_t i = 0; i < runs.size() && names.size() < runs.size(); ++i)
    runs[i].name = profiles[i];
  return use(runs, *filter);
}

}  // namespace stallprof::cli
