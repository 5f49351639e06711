#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "analysis/sharing.h"
#include "analysis/views.h"
#include "profile/contention.h"
#include "profile/frame_roles.h"

namespace stallprof::analysis {
namespace {

using profile::Id;
using profile::kCacheLineBytes;
using profile::Sample;
using Type = Column::Type;

constexpr std::size_t kMostListed = 8;

// What one thread does at one address.
struct Use {
  Id thread;
  std::uint64_t address;
  Id bucket;

  bool operator<(const Use& other) const {
    return std::tie(thread, address, bucket) < std::tie(other.thread, other.address, other.bucket);
  }
};

struct UseCost {
  double cost = 0;
  bool writes = false;
  std::optional<std::int64_t> offset;
  std::map<Id, double> by_path;
};

// The lines that hold the same buckets and are shared in the same way.
struct Fight {
  std::int64_t kind = 0;  // Sample::kFalseSharing, Sample::kTrueSharing or neither.
  profile::Tally tally;
  std::int64_t lines = 0;
  std::int64_t snooped = 0;
  double cost = 0;
  std::map<Use, UseCost> uses;

  void Add(Fight&& line) {
    kind = line.kind;
    tally += line.tally;
    ++lines;
    snooped += line.snooped;
    cost += line.cost;
    uses.merge(line.uses);
  }
};

void AddSample(const Selection& selection, Id thread, const Sample& sample, Fight& line) {
  const profile::Tally tally = profile::Tally::Of(sample);
  const double cost =
      selection.sum().latency > 0 ? tally.latency : static_cast<double>(tally.weight);
  line.tally += tally;
  line.cost += cost;
  UseCost& use = line.uses[{thread, static_cast<std::uint64_t>(sample.address),
                            static_cast<Id>(sample.bucket)}];
  use.cost += cost;
  use.writes |= (sample.flags & Sample::kStore) != 0;
  if ((sample.flags & Sample::kHasOffset) != 0) use.offset = sample.offset;
  use.by_path[static_cast<Id>(sample.path)] += cost;
}

// Costliest first.
std::vector<Fight> Fights(const Selection& selection) {
  if (!HasContention(selection)) return {};
  std::map<std::tuple<Id, std::uint64_t, std::int64_t>, Fight> lines;
  const auto line_of = [&](Id thread, const Sample& sample) -> Fight& {
    const std::int64_t kind = sample.flags & (Sample::kFalseSharing | Sample::kTrueSharing);
    Fight& line = lines[{selection.catalog().threads[thread].process,
                         static_cast<std::uint64_t>(sample.address) / kCacheLineBytes, kind}];
    line.kind = kind;
    return line;
  };
  selection.ForEachContendedSample([&](Id thread, const Sample& sample) {
    Fight& line = line_of(thread, sample);
    if (events::WasModifiedElsewhere(sample.data_source) ||
        (sample.data_source & events::kFromPeer) != 0) {
      ++line.snooped;
    }
    if (&selection.catalog().events[sample.event] == &selection.event()) {
      AddSample(selection, thread, sample, line);
    }
  });
  std::map<std::pair<std::int64_t, std::set<Id>>, Fight> by_buckets;
  for (auto& [key, line] : lines) {
    std::set<Id> buckets;
    for (const auto& [use, cost] : line.uses) buckets.insert(use.bucket);
    if (!buckets.empty()) by_buckets[{line.kind, buckets}].Add(std::move(line));
  }
  std::vector<Fight> fights;
  fights.reserve(by_buckets.size());
  for (auto& [key, fight] : by_buckets) fights.push_back(std::move(fight));
  std::ranges::stable_sort(fights, std::greater(), &Fight::cost);
  return fights;
}

std::int64_t MostThreads(const Selection& selection, const Fight& fight, bool only_writers) {
  std::map<Id, std::set<Id>> by_process;
  std::int64_t most = 0;
  for (const auto& [use, cost] : fight.uses) {
    std::set<Id>& threads = by_process[selection.catalog().threads[use.thread].process];
    if (cost.writes || !only_writers) threads.insert(use.thread);
    most = std::max<std::int64_t>(most, std::ssize(threads));
  }
  return most;
}

FalseSharingFinding Summarise(const Selection& selection, const Fight& fight) {
  std::map<Id, double> by_bucket;
  std::map<Id, double> by_path;
  for (const auto& [use, cost] : fight.uses) {
    by_bucket[use.bucket] += cost.cost;
    for (const auto& [path, part] : cost.by_path) by_path[path] += part;
  }
  const double latency = selection.sum().latency;
  const double share = latency > 0 ? fight.cost / latency : selection.Share(fight.cost);
  return {Costliest(by_bucket), share,
          latency > 0 ? selection.LatencyError(share) : selection.Error(share),
          MostThreads(selection, fight, false), UsersPart(selection, Costliest(by_path))};
}

std::string Describe(const Selection& selection, const Use& use, const UseCost& cost) {
  const profile::Catalog& catalog = selection.catalog();
  const profile::Location& location =
      selection.profile().LocationOf(UsersPart(selection, Costliest(cost.by_path)));
  std::string text = fmt::format("thread {} {} byte {} of the line ({}{}) in {}",
                                 catalog.threads[use.thread].tid, cost.writes ? "writes" : "reads",
                                 use.address % kCacheLineBytes, catalog.buckets[use.bucket].name,
                                 cost.offset ? fmt::format(" + {}", *cost.offset) : "",
                                 catalog.functions[location.function].name);
  if (location.file == profile::kNoId) return text;
  const std::string& file = catalog.files[location.file];
  return fmt::format("{} at {}:{}", text, file.substr(file.rfind('/') + 1), location.line);
}

// The costliest uses. An array's many addresses are listed once for each thread and bucket.
std::vector<std::string> Details(const Selection& selection, const Fight& fight) {
  using Entry = const std::pair<const Use, UseCost>*;
  std::vector<Entry> entries;
  entries.reserve(fight.uses.size());
  for (const auto& entry : fight.uses) entries.push_back(&entry);
  std::ranges::stable_sort(entries, std::greater(), [](Entry entry) { return entry->second.cost; });
  std::map<Use, Entry> listed;
  for (const Entry entry : entries) {
    const Use& use = entry->first;
    if (listed.size() == kMostListed) break;
    listed.try_emplace({use.thread, fight.lines == 1 ? use.address : 0, use.bucket}, entry);
  }
  std::vector<std::string> details;
  details.reserve(listed.size());
  for (const auto& [key, entry] : listed) {
    details.push_back(Describe(selection, entry->first, entry->second));
  }
  return details;
}

void AddRow(const Selection& selection, const Fight& fight, Table& table) {
  const profile::Catalog& catalog = selection.catalog();
  const FalseSharingFinding summary = Summarise(selection, fight);
  std::set<std::string> neighbours;
  std::set<std::uint64_t> offsets;
  for (const auto& [use, cost] : fight.uses) {
    if (use.bucket != summary.bucket) neighbours.insert(catalog.buckets[use.bucket].name);
    offsets.insert(use.address % kCacheLineBytes);
  }
  const profile::Bucket& bucket = catalog.buckets[summary.bucket];
  const profile::Location& location = selection.profile().LocationOf(summary.path);
  const char* kind = fight.kind == Sample::kFalseSharing  ? "false"
                     : fight.kind == Sample::kTrueSharing ? "true"
                                                          : "unknown";
  const bool is_estimated = 2 * fight.tally.estimated_weight > fight.tally.weight;
  table.details.push_back(Details(selection, fight));
  table.rows.push_back(
      {bucket.name, kind, summary.share, summary.share_error, summary.threads,
       MostThreads(selection, fight, true), fight.lines,
       fight.snooped == 0 ? Cell() : Cell(fight.snooped), OrNull(bucket.variable),
       OrNull(fmt::format("{}", fmt::join(neighbours, "; "))),
       catalog.functions[location.function].name, selection.FileCell(location.file),
       Selection::LineCell(location.line), fmt::format("{}", fmt::join(offsets, " ")),
       fmt::format("{}", fmt::join(table.details.back(), "; ")), fight.tally.samples, bucket.kind,
       OrNull(bucket.site), is_estimated ? "estimated" : selection.event().source});
}

std::string WhyNothing(const Selection& selection) {
  const profile::Catalog& catalog = selection.catalog();
  const std::vector<profile::SharingSearch>& searches = catalog.usage_rows.sharing_searches;
  if (searches.empty() && !selection.profile().totals().empty()) {
    return "An older stallprof built this profile. Name the run's directory, and remove its "
           "profile.db.";
  }
  if (HasContention(selection)) {
    return "No chosen sample is on a line that threads fight over. Other filters or another "
           "--event have some.";
  }
  std::int64_t parallel = 0;
  for (const profile::SharingSearch& search : searches) parallel += search.parallel_samples;
  if (parallel != 0) {
    return fmt::format(
        "Threads were not seen to fight over any cache line, in {} samples of accesses made while "
        "another thread ran. A line needs about twenty; -e time@f2000 gives more.",
        parallel);
  }
  if (catalog.threads.size() == catalog.processes.size() && !catalog.run.imported) {
    return "No process had more than one thread.";
  }
  return std::string(
             "Nothing was found, but no timer sample has an address from a time when two threads "
             "ran on different CPUs, and no line was seen to come from another core three "
             "times. ") +
         (catalog.run.imported ? "Record with `perf c2c record`, or use `stallprof run`."
                               : "Give the threads a CPU each, and record with -e time or -e mem.");
}

}  // namespace

bool HasContention(const Selection& selection) {
  return std::ranges::any_of(selection.catalog().usage_rows.sharing_searches,
                             &profile::SharingSearch::contended_samples);
}

Id Costliest(const std::map<Id, double>& costs) {
  return std::ranges::max_element(costs, {}, [](const auto& entry) { return entry.second; })->first;
}

Id UsersPart(const Selection& selection, Id path) {
  const profile::Catalog& catalog = selection.catalog();
  for (Id own = path; own != profile::kNoId; own = catalog.paths[own].parent) {
    const profile::Function& function = selection.profile().FunctionOf(own);
    if (function.module == profile::kNoId) continue;
    const std::string_view file =
        function.file == profile::kNoId ? std::string_view() : catalog.files[function.file];
    if (profile::RoleOf(catalog.modules[function.module].name, function.name, file) ==
        profile::FrameRole::kUser) {
      return own;
    }
  }
  return path;
}

std::optional<FalseSharingFinding> CostliestFalseSharing(const Selection& selection) {
  for (const Fight& fight : Fights(selection)) {
    if (fight.kind == Sample::kFalseSharing) return Summarise(selection, fight);
  }
  return std::nullopt;
}

Table SharingView(const Selection& selection) {
  Table table{{{"name", Type::kText},
               {"sharing", Type::kText},
               {"share", Type::kShare},
               {"share_error", Type::kShare, false},
               {"threads", Type::kCount},
               {"writers", Type::kCount},
               {"lines", Type::kCount},
               {"snoops", Type::kCount},
               {"variable", Type::kText},
               {"neighbours", Type::kText},
               {"function", Type::kText},
               {"file", Type::kFile},
               {"line", Type::kCount, false},
               {"offsets", Type::kText, false},
               {"accesses", Type::kText, false},
               {"samples", Type::kCount, false},
               {"kind", Type::kText, false},
               {"site", Type::kText, false},
               {"source", Type::kText, false}}};
  std::set<std::int64_t> kinds;
  for (const Fight& fight : Fights(selection)) {
    AddRow(selection, fight, table);
    kinds.insert(fight.kind);
  }
  if (kinds.empty()) table.notes.push_back(WhyNothing(selection));
  if (kinds.contains(Sample::kFalseSharing)) {
    table.notes.emplace_back(
        "False sharing: threads use different bytes of one cache line at the same time. Put each "
        "thread's data 64 bytes apart, or work on a local copy.");
  }
  if (kinds.contains(Sample::kTrueSharing)) {
    table.notes.emplace_back(
        "True sharing: threads use the same bytes, so padding will not help. Update them less "
        "often, or keep a copy for each thread.");
  }
  if (kinds.contains(0)) {
    table.notes.emplace_back(
        "Unknown: the hardware saw the line come from another core, but too few samples show who "
        "writes which bytes. Add -e time, or run for longer.");
  }
  if (!kinds.empty()) {
    table.notes.emplace_back(
        "A share is what was spent at accesses to those lines, not what a fix would save.");
  }
  return table;
}

}  // namespace stallprof::analysis
