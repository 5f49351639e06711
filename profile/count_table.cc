#include "profile/count_table.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

namespace stallprof::profile {
namespace {

std::int64_t Signed(std::uint64_t value) { return static_cast<std::int64_t>(value); }

std::string Quoted(const std::set<std::string>& names) {
  constexpr std::size_t kMostListed = 5;
  std::vector<std::string> listed;
  for (const std::string& name : names) {
    if (listed.size() < kMostListed) listed.push_back("'" + name + "'");
  }
  return fmt::format(
      "{}{}", fmt::join(listed, ", "),
      names.size() > kMostListed ? fmt::format(" and {} more", names.size() - kMostListed) : "");
}

}  // namespace

CountTable::Group CountTable::AddGroup(const recording::CounterGroup& group) {
  const std::size_t size = std::min(group.counters.size(), kMaxGroupCounters);
  const auto [known, is_new] = known_groups_.try_emplace(
      group.counters,
      Group{std::ssize(known_groups_), static_cast<Id>(catalog_.counters.size()), size});
  for (std::size_t i = 0; is_new && i < size; ++i) {
    catalog_.counters.push_back({known->second.number, group.counters[i],
                                 i < group.sources.size() ? group.sources[i] : "hardware"});
  }
  return known->second;
}

CountTable::Groups CountTable::AddLaunch(const recording::Launch& launch) {
  Groups groups;
  for (const recording::CounterGroup& group : launch.groups) {
    if (!group.counters.empty()) groups.push_back(AddGroup(group));
  }
  if (!groups.empty()) cpus_.insert(launch.cpu);
  Run& run = catalog_.run;
  if (!run.cpu.empty() && (!catalog_.metrics.empty() || launch.metrics.empty())) return groups;
  run.cpu = launch.cpu;
  run.sve_bits = launch.sve_bits;
  run.threads_per_core = launch.threads_per_core;
  run.why_uncounted = launch.why_uncounted;
  catalog_.metrics.clear();
  for (const recording::Metric& metric : launch.metrics) {
    catalog_.metrics.push_back({metric.name, metric.formula, metric.unit, metric.reason});
  }
  return groups;
}

std::optional<Interval> CountTable::MakeInterval(const Groups& groups,
                                                 const recording::CountsRecord& record,
                                                 std::span<const std::uint64_t> counts) {
  if (record.group >= groups.size() || counts.size() != groups[record.group].size) {
    return std::nullopt;
  }
  Interval interval{.first_counter = groups[record.group].first_counter,
                    .enabled_ns = Signed(record.enabled_ns),
                    .running_ns = Signed(record.running_ns)};
  std::ranges::transform(counts, interval.counts.begin(), Signed);
  return interval;
}

void CountTable::AddToThread(const Groups& groups, Id thread, const Interval& interval) {
  const auto first = static_cast<Id>(interval.first_counter);
  const std::size_t size = std::ranges::find(groups, first, &Group::first_counter)->size;
  const auto [rows, is_new] = thread_counts_.try_emplace({thread, first}, catalog_.counts.size());
  for (Id i = 0; i < size; ++i) {
    if (is_new) catalog_.counts.push_back({thread, kNoId, first + i});
    Count& count = catalog_.counts[rows->second + i];
    count.value += interval.counts[i];
    count.enabled_ns += interval.enabled_ns;
    count.running_ns += interval.running_ns;
  }
}

Id CountTable::AddRegion(Id parent, const std::string& name) {
  const auto [known, is_new] = region_ids_.try_emplace({parent, name}, catalog_.regions.size());
  if (is_new) catalog_.regions.push_back({parent, name});
  return known->second;
}

void CountTable::AddReadings(const Groups& groups, Id thread, Id region,
                             std::span<const std::uint64_t> readings) {
  for (const Group& group : groups) {
    if (readings.size() < 2 + group.size) return;
    for (Id i = 0; i < group.size && readings[0] != 0; ++i) {
      catalog_.counts.push_back({thread, region, group.first_counter + i, Signed(readings[2 + i]),
                                 Signed(readings[0]), Signed(readings[1])});
    }
    readings = readings.subspan(2 + group.size);
  }
}

CountTable::RegionMap CountTable::AddRegions(const Groups& groups, const ProcessLog& log,
                                             Id first_thread) {
  std::map<std::pair<std::uint64_t, std::uint64_t>, Id> threads;
  for (Id i = 0; i < log.threads.size() && !log.regions.empty(); ++i) {
    threads[{log.threads[i].start.tid, log.threads[i].start.time_ns}] = i;
  }
  RegionMap ids;
  for (const auto& [id, logged] : log.regions) {
    const recording::RegionRecord& record = logged.record;
    const std::string name = logged.name.empty() ? "<unnamed>" : logged.name;
    if (record.stray_ends != 0) unbegun_.insert(name);
    const auto owner = threads.find({record.tid, record.thread_start_ns});
    const bool is_stray = record.count == 0 && record.wall_ns == 0 && record.stray_ends != 0;
    if (owner == threads.end() || is_stray) continue;
    const auto parent = ids.find(record.parent);
    const Id region = AddRegion(parent == ids.end() ? kNoId : parent->second, name);
    ids[id] = region;

    RegionTime time{first_thread + owner->second, region, Signed(record.count),
                    Signed(record.wall_ns), Signed(record.cpu_ns)};
    if (record.open_since_ns != 0) {
      const auto since = [](std::uint64_t then, std::uint64_t now) {
        return Signed(std::max(then, now) - then);
      };
      const std::int64_t open_ns = since(record.open_since_ns, log.last_seen_ns);
      time.wall_ns += open_ns;
      time.cpu_ns += std::min(
          since(record.open_since_cpu_ns, log.threads[owner->second].clocks.total_ns), open_ns);
    }
    // A forked child, whose count is 0, need not end the regions that it was born in.
    const bool was_left_open = record.open_since_ns != 0 && log.end_noticed_ns;
    if (record.count != 0 && (was_left_open || record.cut_short != 0)) unended_.insert(name);
    catalog_.region_times.push_back(time);
    AddReadings(groups, time.thread, region, logged.readings);
  }
  return ids;
}

std::vector<std::string> CountTable::Notes() const {
  std::vector<std::string> notes;
  if (!unended_.empty()) {
    notes.push_back(fmt::format(
        "Unbalanced regions: {} began but did not end, so the end of an outer region or of the "
        "thread was taken instead. Call stallprof_region_end on every way out.",
        Quoted(unended_)));
  }
  if (!unbegun_.empty()) {
    notes.push_back(fmt::format(
        "Unbalanced regions: an end of {} was ignored, since no such region was open in that "
        "thread. Check the spelling and the nesting.",
        Quoted(unbegun_)));
  }
  if (cpus_.size() > 1) {
    notes.push_back(fmt::format(
        "The ranks ran on different CPUs ({}), and the metrics use the formulas of {}. Choose the "
        "ranks of that kind with --host.",
        fmt::join(cpus_, ", "), catalog_.run.cpu));
  }
  return notes;
}

}  // namespace stallprof::profile
