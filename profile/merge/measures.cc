#include "profile/merge/measures.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>
#include <map>
#include <set>

namespace stallprof::profile {
namespace {

template <typename Row>
Id IdOfName(const std::vector<Row>& rows, const std::string& name) {
  const auto found = std::ranges::find(rows, name, &Row::name);
  return found == rows.end() ? kNoId : static_cast<Id>(found - rows.begin());
}

// Adds up rows that threads which joined, or repeats, have in common.
template <typename Row, typename KeyOf>
void Condense(std::vector<Row>& rows, KeyOf key_of, std::array<std::int64_t Row::*, 3> sums,
              std::int64_t divisor) {
  std::map<std::invoke_result_t<KeyOf, const Row&>, Row> by_key;
  for (const Row& row : rows) {
    const auto [known, is_new] = by_key.try_emplace(key_of(row), row);
    if (is_new) continue;
    for (const auto sum : sums) known->second.*sum += row.*sum;
  }
  rows.clear();
  for (auto& [key, row] : by_key) {
    for (const auto sum : sums) Divide(row.*sum, divisor);
    rows.push_back(row);
  }
}

void CondenseCounts(Catalog& merged, std::int64_t divisor) {
  Condense(
      merged.counts, [](const Count& c) { return std::tuple(c.thread, c.region, c.counter); },
      {&Count::value, &Count::enabled_ns, &Count::running_ns}, divisor);
}

// What the times of counts are multiplied by, for each merged region. That of `kNoId` is for whole
// threads, and for regions that have none.
using TimeScales = std::map<Id, double>;

void AppendCounts(const MergedPart& run, const TimeScales& scales, Catalog& merged) {
  for (const Count& count : run.catalog().counts) {
    if (run.maps.counters[count.counter] == kNoId) continue;
    const Id region = Mapped(run.maps.regions, count.region);
    const double scale = scales.at(scales.contains(region) ? region : kNoId);
    const auto scaled = [scale](std::int64_t ns) {
      return std::llround(scale * static_cast<double>(ns));
    };
    merged.counts.push_back({run.maps.threads[count.thread], region,
                             run.maps.counters[count.counter], count.value,
                             scaled(count.enabled_ns), scaled(count.running_ns)});
  }
}

std::map<Id, double> CpuNsByRegion(const Catalog& catalog) {
  std::map<Id, double> sums;
  for (const Thread& thread : catalog.threads) {
    sums[kNoId] += static_cast<double>(thread.user_ns + thread.kernel_ns);
  }
  for (const RegionTime& time : catalog.region_times) {
    sums[time.region] += static_cast<double>(time.cpu_ns);
  }
  return sums;
}

// A count then covers the same part of the first run's clocks as it did of its own run's.
TimeScales ScalesToFirstRun(const MergedPart& run, const Catalog& merged) {
  std::map<Id, double> first = CpuNsByRegion(merged);
  TimeScales scales = {{kNoId, 1}};
  for (const auto& [own_region, own_ns] : CpuNsByRegion(run.catalog())) {
    const Id region = Mapped(run.maps.regions, own_region);
    if (first[region] > 0 && own_ns > 0) scales[region] = first[region] / own_ns;
  }
  return scales;
}

// A group stays whole, since its counters were read together.
void JoinCounters(MergedPart& run, std::int64_t run_number, Catalog& merged) {
  std::map<std::int64_t, std::int64_t> new_groups;
  const std::int64_t first_free = merged.counters.empty() ? 0 : merged.counters.back().group + 1;
  for (const Counter& counter : run.catalog().counters) {
    if (IdOfName(merged.counters, counter.name) != kNoId) continue;
    new_groups.try_emplace(counter.group, first_free + std::ssize(new_groups));
  }
  for (const Counter& counter : run.catalog().counters) {
    const auto group = new_groups.find(counter.group);
    const bool is_new = group != new_groups.end();
    run.maps.counters.push_back(is_new ? static_cast<Id>(merged.counters.size()) : kNoId);
    if (!is_new) continue;
    merged.counters.push_back({group->second, counter.name, counter.source, run_number});
    if (counter.source == "hardware") merged.run.why_uncounted.clear();
  }
  AppendCounts(run, ScalesToFirstRun(run, merged), merged);
}

std::string MeasuredNames(const Catalog& catalog) {
  std::set<std::string> events;
  for (const Event& event : catalog.events) events.insert(event.name);
  std::string text = fmt::format("{}", fmt::join(events, ", "));
  for (std::int64_t group = -1; const Counter& counter : catalog.counters) {
    text += (std::exchange(group, counter.group) == counter.group ? ", " : "; ") + counter.name;
  }
  return text;
}

void AverageThreads(std::span<const MergedPart> repeats, Catalog& merged) {
  constexpr std::array kAveraged = {&Thread::user_ns, &Thread::kernel_ns, &Thread::paused_ns,
                                    &Thread::paused_cpu_ns};
  std::vector<std::int64_t> lives(merged.threads.size(), 1);
  for (const MergedPart& repeat : repeats.subspan(1)) {
    for (Id id = 0; const Thread& thread : repeat.catalog().threads) {
      ++lives[repeat.maps.threads[id]];
      Thread& mean = merged.threads[repeat.maps.threads[id++]];
      for (const auto sum : kAveraged) mean.*sum += thread.*sum;
      mean.start_ns += thread.start_ns;
      mean.end_ns += thread.end_ns;
      if (mean.queued_ns) *mean.queued_ns += thread.queued_ns.value_or(0);
    }
  }
  for (Id id = 0; Thread & mean : merged.threads) {
    for (const auto sum : kAveraged) Divide(mean.*sum, std::ssize(repeats));
    if (mean.queued_ns) Divide(*mean.queued_ns, std::ssize(repeats));
    Divide(mean.start_ns, lives[id]);
    Divide(mean.end_ns, lives[id++]);
  }
}

}  // namespace

absl::Status JoinMeasures(std::span<MergedPart> runs, Catalog& merged) {
  for (std::int64_t number = 1; MergedPart & run : runs.subspan(1)) {
    const std::size_t measures = merged.events.size() + merged.counters.size();
    for (const Event& event : run.catalog().events) {
      const bool is_new = IdOfName(merged.events, event.name) == kNoId;
      run.maps.events.push_back(is_new ? static_cast<Id>(merged.events.size()) : kNoId);
      if (is_new) merged.events.push_back(event);
    }
    JoinCounters(run, number++, merged);
    if (merged.events.size() + merged.counters.size() == measures) {
      return absl::InvalidArgumentError(
          fmt::format("{} measured nothing that the runs before it did not ({}).\nTo average "
                      "repeats of one measurement, add --mean.",
                      run.name, MeasuredNames(run.catalog())));
    }
    for (const Metric& metric : run.catalog().metrics) {
      const Id known = IdOfName(merged.metrics, metric.name);
      // A simulation's formula is a second choice, for where the counters gave nothing.
      if (known == kNoId || run.catalog().IsSimulated()) {
        merged.metrics.push_back(metric);
      } else if (!merged.metrics[known].reason.empty() && metric.reason.empty()) {
        merged.metrics[known] = metric;
      }
    }
    merged.run.lost_samples += run.catalog().run.lost_samples;
  }
  CondenseCounts(merged, 1);
  return absl::OkStatus();
}

absl::Status AverageMeasures(std::span<MergedPart> repeats, Catalog& merged) {
  constexpr std::array kAveraged = {&Run::wall_ns, &Run::profiler_ns, &Run::launcher_ns,
                                    &Run::estimated_ns};
  for (MergedPart& repeat : repeats.subspan(1)) {
    const Catalog& own = repeat.catalog();
    if (MeasuredNames(own) != MeasuredNames(merged)) {
      return absl::InvalidArgumentError(fmt::format(
          "{} measured {}, but {} measured {}.\nAverage runs that had the same -e and -m, or leave "
          "out --mean to join their events.",
          repeats[0].name, MeasuredNames(merged), repeat.name, MeasuredNames(own)));
    }
    for (const Event& event : own.events) {
      repeat.maps.events.push_back(IdOfName(merged.events, event.name));
    }
    repeat.maps.counters = repeats[0].maps.counters;
    AppendCounts(repeat, {{kNoId, 1}}, merged);
    for (RegionTime time : own.region_times) {
      time.thread = repeat.maps.threads[time.thread];
      time.region = repeat.maps.regions[time.region];
      merged.region_times.push_back(time);
    }
    for (const auto sum : kAveraged) merged.run.*sum += own.run.*sum;
    merged.run.lost_samples += own.run.lost_samples;
  }
  for (const auto sum : kAveraged) Divide(merged.run.*sum, std::ssize(repeats));
  merged.run.traced = false;
  AverageThreads(repeats, merged);
  CondenseCounts(merged, std::ssize(repeats));
  Condense(
      merged.region_times, [](const RegionTime& t) { return std::pair(t.thread, t.region); },
      {&RegionTime::count, &RegionTime::wall_ns, &RegionTime::cpu_ns}, std::ssize(repeats));
  return absl::OkStatus();
}

}  // namespace stallprof::profile
