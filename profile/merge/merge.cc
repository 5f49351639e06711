#include "profile/merge/merge.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>
#include <filesystem>
#include <map>
#include <set>

#include "profile/heap_sums.h"
#include "profile/merge/calls.h"
#include "profile/merge/measures.h"
#include "profile/merge/samples.h"
#include "profile/merge/unite.h"
#include "profile/schema.h"
#include "profile/timeline.h"

namespace stallprof::profile {
namespace {

constexpr std::size_t kMaxRepeatBytes = 900'000'000;  // SQLite takes no longer a blob.

std::set<std::int64_t> RanksWithThreads(const Catalog& catalog) {
  std::set<std::int64_t> ranks;
  for (const Thread& thread : catalog.threads) {
    ranks.insert(catalog.processes[thread.process].rank.value_or(0));
  }
  return ranks;
}

// The names and the build IDs of its programs.
std::set<std::string> ProgramMarks(const Catalog& catalog) {
  std::set<std::string> paths;
  for (const Process& process : catalog.processes) {
    // A program is known only once it has been on a sampled stack.
    const bool is_unknown = process.program.empty() && !catalog.run.command.empty();
    paths.insert(is_unknown ? catalog.run.command[0] : process.program);
  }
  std::set<std::string> marks;
  for (const std::string& path : paths) marks.insert(std::filesystem::path(path).filename());
  for (const Module& module : catalog.modules) {
    if (paths.contains(module.path) && !module.build_id.empty()) marks.insert(module.build_id);
  }
  return marks;
}

std::string CommandOf(const MergedPart& run) {
  return fmt::format("{}", fmt::join(run.catalog().run.command, " "));
}

absl::Status CheckAlike(const MergedPart& first, const MergedPart& run) {
  const std::set<std::int64_t> ranks = RanksWithThreads(run.catalog());
  if (const std::set<std::int64_t> firsts = RanksWithThreads(first.catalog()); ranks != firsts) {
    return absl::InvalidArgumentError(
        fmt::format("{} and {} do not have the same ranks: {} and {} were recorded.\nMerge runs of "
                    "one size. To compare sizes, use `stallprof diff`.",
                    first.name, run.name, firsts.size(), ranks.size()));
  }
  const std::set<std::string> marks = ProgramMarks(first.catalog());
  if (std::ranges::none_of(ProgramMarks(run.catalog()),
                           [&marks](const std::string& mark) { return marks.contains(mark); })) {
    return absl::InvalidArgumentError(
        fmt::format("{} is a run of `{}`, and {} of `{}`.\nMerge runs of one program. To compare "
                    "two, use `stallprof diff`.",
                    first.name, CommandOf(first), run.name, CommandOf(run)));
  }
  return absl::OkStatus();
}

// For a mean, one that is a mean itself gives way to its repeats.
absl::StatusOr<std::vector<MergedPart>> PartsOf(std::vector<NamedProfile> runs, Merging merging) {
  std::vector<MergedPart> parts;
  for (NamedProfile& run : runs) {
    absl::StatusOr<std::vector<NamedProfile>> repeats = std::vector<NamedProfile>();
    if (merging == Merging::kAverage) repeats = RepeatsOf(run.second);
    if (!repeats.ok()) return repeats.status();
    if (repeats->empty()) repeats->push_back(std::move(run));
    for (auto& [name, profile] : *repeats) parts.push_back({name, std::move(profile)});
  }
  // The first gives the clocks, and a simulation has none.
  std::stable_partition(parts.begin(), parts.end(),
                        [](const MergedPart& part) { return !part.catalog().IsSimulated(); });
  std::map<std::int64_t, std::string> by_start;
  for (const MergedPart& part : parts) {
    if (absl::Status alike = CheckAlike(parts[0], part); !alike.ok()) return alike;
    const Run& run = part.catalog().run;
    const auto [other, is_new] = by_start.try_emplace(run.start_unix_ns, part.name);
    if (is_new || run.imported || merging != Merging::kAverage) continue;
    return absl::InvalidArgumentError(fmt::format(
        "{} and {} are the same run, which would hide the spread.\nName each repeat once.",
        other->second, part.name));
  }
  return parts;
}

void Describe(std::span<const MergedPart> parts, Merging merging, Catalog& merged) {
  merged.merged_runs.clear();
  merged.run.recordings.clear();
  for (const MergedPart& part : parts) {
    const Run& run = part.catalog().run;
    merged.merged_runs.push_back({part.name, CommandOf(part), run.start_unix_ns, run.wall_ns});
    Unite(merged.notes, part.catalog().notes);
    if (run.command != merged.run.command) {
      merged.notes.push_back(fmt::format("{} ran `{}`, but {} ran `{}`.", parts[0].name,
                                         CommandOf(parts[0]), part.name, CommandOf(part)));
    }
    if (part.maps.is_rebuilt) {
      merged.notes.push_back(fmt::format(
          "{} ran another build than {}. Their functions and data structures are matched by name, "
          "but their lines and loops may stand apart.",
          part.name, parts[0].name));
    }
  }
  merged.notes.push_back(
      merging == Merging::kAverage
          ? fmt::format("This is the mean of {} runs, with the samples of all. Its heap is that of "
                        "the first, {}.",
                        parts.size(), parts[0].name)
          : fmt::format("This joins the events of {} runs. Its clocks, calls, heap and trace are "
                        "those of the first, {}.",
                        parts.size(), parts[0].name));
}

absl::Status CopyHeapAndPoints(const Profile& first, Catalog& merged, ProfileWriter& writer) {
  HeapSums sums(merged, std::vector(merged.usage_rows.heaps.size(), true));
  absl::Status status = first.ForEachHeapSite(0, kNoId - 1, [&](const HeapSite& site) {
    writer.AddHeapSite(site);
    if (!first.has_roll_ups()) sums.Add(site);
  });
  if (!first.has_roll_ups()) merged.usage_rows.heap_totals = sums.Sites();
  status.Update(ForEachPoint(first, [&writer](const Point& point) {
    writer.AddPoint(point.thread, point.time_ns, point.name, point.value.value_or(NAN));
  }));
  return status;
}

absl::Status KeepRepeats(std::span<const MergedPart> repeats, ProfileWriter& writer) {
  for (const MergedPart& repeat : repeats) {
    const Blob image = repeat.profile.database().Image();
    if (image.bytes.empty() || image.bytes.size() > kMaxRepeatBytes) {
      return absl::OutOfRangeError(
          fmt::format("the profile of {} is too large for a mean, which keeps repeats of up to {} "
                      "MB.\nRecord at a lower rate, or without --trace.",
                      repeat.name, kMaxRepeatBytes / 1'000'000));
    }
    writer.AddRepeat(image);
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status MergeProfiles(std::vector<NamedProfile> runs, Merging merging, Database& merged) {
  absl::StatusOr<std::vector<MergedPart>> parts = PartsOf(std::move(runs), merging);
  if (!parts.ok()) return parts.status();
  const Profile& first = parts->front().profile;
  Catalog catalog = first.catalog();
  for (MergedPart& part : *parts) {
    part.maps = &part.profile == &first ? IdMaps::Unchanged(catalog)
                                        : CatalogUnion(catalog).Add(part.catalog());
  }
  const bool is_mean = merging == Merging::kAverage;
  absl::Status status = (is_mean ? AverageMeasures : JoinMeasures)(*parts, catalog);
  if (!status.ok()) return status;
  Describe(*parts, merging, catalog);

  ProfileWriter writer(merged);
  if (is_mean) status = KeepRepeats(*parts, writer);
  if (status.ok()) status = MergeSamples(*parts, is_mean ? std::ssize(*parts) : 1, writer);
  if (status.ok()) status = is_mean ? AverageCalls(*parts, merged) : CopyCalls(first, merged);
  if (status.ok()) status = CopyHeapAndPoints(first, catalog, writer);
  return status.ok() ? writer.Finish(catalog) : status;
}

absl::StatusOr<std::vector<NamedProfile>> RepeatsOf(const Profile& profile) {
  std::vector<NamedProfile> repeats;
  const std::vector<MergedRun>& runs = profile.catalog().merged_runs;
  if (runs.empty()) return repeats;
  Statement select(profile.database(), SelectAll(kRepeatsTable));
  Blob image;
  for (std::int64_t id = 0; select.Next(id, image);) {
    if (!IsIn(id, runs)) return profile.Damaged("a repeat has no run");
    absl::StatusOr<Profile> repeat =
        Profile::Load(std::make_unique<Database>(image), "its repeat " + runs[id].name);
    if (!repeat.ok()) return repeat.status();
    repeats.emplace_back(runs[id].name, *std::move(repeat));
  }
  if (absl::Status read = profile.ReadStatus(); !read.ok()) return read;
  return repeats;
}

}  // namespace stallprof::profile
