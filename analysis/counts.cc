#include "analysis/counts.h"

#include <algorithm>
#include <limits>

#include "analysis/summary.h"

namespace stallprof::analysis {
namespace {

using profile::Id;
using profile::kNoId;

template <typename Element>
Element& Grown(std::vector<Element>& list, std::size_t index) {
  if (list.size() <= index) list.resize(index + 1);
  return list[index];
}

void AddTo(Counts::Counter& sum, const Counts::Counter& part) {
  sum = {sum.value + part.value, sum.enabled_ns + part.enabled_ns,
         sum.running_ns + part.running_ns};
}

void AddTo(std::vector<Counts::Counter>& sums, const std::vector<Counts::Counter>& parts) {
  for (std::size_t i = 0; i < parts.size(); ++i) AddTo(Grown(sums, i), parts[i]);
}

void AddTo(std::vector<Counts::Counter>& sums, const profile::Catalog& catalog,
           const profile::Interval& interval) {
  const auto first = static_cast<std::size_t>(interval.first_counter);
  for (std::size_t i = 0; i < interval.counts.size() && first + i < catalog.counters.size() &&
                          catalog.counters[first + i].group == catalog.counters[first].group;
       ++i) {
    AddTo(Grown(sums, first + i),
          {static_cast<double>(interval.counts[i]), static_cast<double>(interval.enabled_ns),
           static_cast<double>(interval.running_ns)});
  }
}

void AddTo(std::optional<double>& sum, const std::optional<double>& part) {
  if (part) sum = sum.value_or(0) + *part;
}

// A thread that sleeps all its life would make any program look badly used.
void SetThreadClocks(const Selection& selection, Counts& counts) {
  const profile::Profile::Window& window = selection.window();
  std::int64_t first_ns = std::numeric_limits<std::int64_t>::max();
  std::int64_t last_ns = std::numeric_limits<std::int64_t>::min();
  double cpu = 0;
  double active = 0;
  double idle = 0;
  for (std::size_t i = 0; i < window.threads.size(); ++i) {
    const profile::Thread& thread = selection.catalog().threads[i];
    const std::int64_t start_ns = std::max(thread.start_ns, window.from_ns);
    const std::int64_t end_ns = std::min(thread.end_ns, window.until_ns);
    if (!window.threads[i] || end_ns <= start_ns) continue;
    first_ns = std::min(first_ns, start_ns);
    last_ns = std::max(last_ns, end_ns);
    cpu += Seconds(thread.user_ns + thread.kernel_ns);
    (IsIdle(TimesOf(thread)) ? idle : active) += Seconds(end_ns - start_ns);
    if (selection.has_time_filter()) continue;
    counts.paused.seconds = std::max(counts.paused.seconds, Seconds(thread.paused_ns));
    counts.paused.cpu_seconds += Seconds(thread.paused_cpu_ns);
    if (!IsIdle(TimesOf(thread))) counts.paused.thread_seconds += Seconds(thread.paused_ns);
  }
  if (last_ns < first_ns) return;
  counts.seconds = Seconds(last_ns - first_ns);
  counts.thread_seconds = active > 0 ? active : idle;
  if (!selection.has_time_filter() && selection.catalog().HasClocks()) counts.cpu_seconds = cpu;
}

// Sampled events are too coarse for a thread's or a region's metrics, but simulated ones are exact.
template <typename Visit>
void ForEachSimulatedTotal(const Selection& selection, Visit visit) {
  const std::vector<profile::Event>& events = selection.catalog().events;
  if (std::ranges::none_of(events, &profile::Event::IsSimulated)) return;
  using Limits = std::numeric_limits<std::int64_t>;
  selection.Check(selection.profile().ForEachSample(
      {selection.threads(), Limits::min(), Limits::max()},
      [&](Id thread, const profile::Sample& sample) {
        if (!events[sample.event].IsSimulated()) return;
        visit(thread, static_cast<Id>(sample.region),
              profile::Total{.event = static_cast<Id>(sample.event),
                             .tally = profile::Tally::Of(sample)});
      }));
}

}  // namespace

void Counts::Add(const profile::Count& count) {
  AddTo(Grown(counters, count.counter),
        {static_cast<double>(count.value), static_cast<double>(count.enabled_ns),
         static_cast<double>(count.running_ns)});
}

void Counts::Add(const profile::Catalog& catalog, const profile::Interval& interval) {
  AddTo(counters, catalog, interval);
  if (!sampling) sampling = Sampling();
  ++sampling->intervals;
}

void Counts::AddSteady(const profile::Catalog& catalog, const profile::Interval& interval) {
  if (!sampling) sampling = Sampling();
  AddTo(sampling->steady_counters, catalog, interval);
  ++sampling->steady;
}

void Counts::Settle() {
  if (!sampling || !sampling->IsSteady()) return;
  for (std::size_t i = 0; i < std::min(counters.size(), sampling->steady_counters.size()); ++i) {
    const Counter& steady = sampling->steady_counters[i];
    if (steady.running_ns > 0)
      counters[i].value = steady.value * counters[i].running_ns / steady.running_ns;
  }
}

void Counts::Add(const profile::Total& total) { Grown(events, total.event) += total.tally; }

Counts& Counts::operator+=(const Counts& other) {
  AddTo(counters, other.counters);
  for (std::size_t i = 0; i < other.events.size(); ++i) Grown(events, i) += other.events[i];
  if (other.sampling) {
    if (!sampling) sampling = Sampling();
    sampling->intervals += other.sampling->intervals;
    sampling->steady += other.sampling->steady;
    AddTo(sampling->steady_counters, other.sampling->steady_counters);
  }
  paused = {paused.seconds + other.paused.seconds, paused.cpu_seconds + other.paused.cpu_seconds,
            paused.thread_seconds + other.paused.thread_seconds};
  are_exact |= other.are_exact;
  AddTo(seconds, other.seconds);
  AddTo(cpu_seconds, other.cpu_seconds);
  AddTo(thread_seconds, other.thread_seconds);
  return *this;
}

Counts CountsOf(const Selection& selection) {
  const profile::Catalog& catalog = selection.catalog();
  Counts counts;
  for (const profile::Total& total : selection.all_totals()) counts.Add(total);
  if (selection.has_data_filter()) return counts;
  const bool is_by_code = !selection.functions().empty();
  const bool is_by_region = !selection.regions().empty();
  if (!is_by_code && !is_by_region) SetThreadClocks(selection, counts);
  if (is_by_code || selection.has_time_filter()) {
    selection.ForEachInterval([&](Id /*thread*/, const profile::Interval& interval) {
      counts.Add(catalog, interval);
      if (!is_by_code ||
          (interval.previous_path >= 0 && selection.PassesPath(interval.previous_path))) {
        counts.AddSteady(catalog, interval);
      }
    });
    counts.Settle();
  } else if (is_by_region) {
    std::vector<Counts> regions = CountsByRegion(selection);
    for (Id region = 0; region < regions.size(); ++region) {
      regions[region].events.clear();  // The totals above have them.
      const Id parent = catalog.regions[region].parent;
      if (selection.regions()[region] && (parent == kNoId || !selection.regions()[parent])) {
        counts += regions[region];
      }
    }
  } else {
    for (const profile::Count& count : catalog.counts) {
      if (count.region == kNoId && selection.threads()[count.thread]) counts.Add(count);
    }
  }
  return counts;
}

Counts CountsOf(const profile::RegionTime& time) {
  return {.seconds = Seconds(time.wall_ns),
          .cpu_seconds = Seconds(time.cpu_ns),
          .thread_seconds = Seconds(time.wall_ns),
          .are_exact = true};
}

std::vector<Counts> CountsByThread(const Selection& selection) {
  const profile::Catalog& catalog = selection.catalog();
  std::vector<Counts> counts(catalog.threads.size());
  for (const profile::Count& count : catalog.counts) {
    if (count.region == kNoId) counts[count.thread].Add(count);
  }
  ForEachSimulatedTotal(selection, [&](Id thread, Id /*region*/, const profile::Total& total) {
    counts[thread].Add(total);
  });
  for (std::size_t i = 0; i < counts.size() && catalog.HasClocks(); ++i) {
    const ThreadTimes times = TimesOf(catalog.threads[i]);
    counts[i].cpu_seconds = times.user + times.kernel;
    counts[i].seconds = counts[i].thread_seconds = times.user + times.kernel + times.blocked;
    const double paused = Seconds(catalog.threads[i].paused_ns);
    counts[i].paused = {paused, Seconds(catalog.threads[i].paused_cpu_ns), paused};
  }
  return counts;
}

std::vector<Counts> CountsByRegion(const Selection& selection) {
  const profile::Catalog& catalog = selection.catalog();
  std::vector<Counts> counts(catalog.regions.size());
  for (const profile::Count& count : catalog.counts) {
    if (count.region != kNoId && selection.threads()[count.thread]) counts[count.region].Add(count);
  }
  ForEachSimulatedTotal(selection, [&](Id /*thread*/, Id region, const profile::Total& total) {
    for (; region != kNoId; region = catalog.regions[region].parent) counts[region].Add(total);
  });
  for (const profile::RegionTime& time : catalog.region_times) {
    if (!selection.threads()[time.thread]) continue;
    counts[time.region] += CountsOf(time);
  }
  return counts;
}

std::vector<Counts> CountsByRow(const Selection& selection, const std::vector<Id>& row_of,
                                const std::vector<Id>& parent_of, std::size_t size) {
  std::vector<Counts> counts(size);
  const auto above = [&parent_of](Id row) { return parent_of.empty() ? kNoId : parent_of[row]; };
  for (const profile::Total& total : selection.all_totals()) {
    if (row_of[total.path] != kNoId) counts[row_of[total.path]].Add(total);
  }
  selection.ForEachInterval([&](Id /*thread*/, const profile::Interval& interval) {
    Id row = row_of[interval.path];
    if (row == kNoId) return;
    counts[row].Add(selection.catalog(), interval);
    if (interval.previous_path < 0) return;
    // It is steady in the lowest row that holds both its ends. A parent comes before its children,
    // so the later of two rows cannot be above the other.
    for (Id other = row_of[interval.previous_path]; row != other;) {
      if (row == kNoId || other == kNoId) return;
      Id& later = row > other ? row : other;
      later = above(later);
    }
    if (row != kNoId) counts[row].AddSteady(selection.catalog(), interval);
  });
  for (auto row = static_cast<Id>(size); row-- > 0;) {
    if (above(row) != kNoId) counts[above(row)] += counts[row];
    counts[row].Settle();
  }
  return counts;
}

}  // namespace stallprof::analysis
