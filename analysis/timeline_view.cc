#include <algorithm>

#include "analysis/counts.h"
#include "analysis/readings.h"
#include "analysis/views.h"
#include "profile/timeline.h"

namespace stallprof::analysis {
namespace {

using Type = Column::Type;
using profile::Id;
using profile::kNoId;

class Timeline {
 public:
  explicit Timeline(const Selection& selection)
      : selection_(selection),
        catalog_(selection.catalog()),
        has_process_(catalog_.processes.size()) {
    for (Id thread = 0; thread < catalog_.threads.size(); ++thread) {
      if (selection.threads()[thread]) has_process_[catalog_.threads[thread].process] = true;
    }
  }

  void AddPoint(const profile::Point& point) {
    if (point.thread == kNoId ? selection_.is_filtered() : !selection_.threads()[point.thread])
      return;
    const Id process = point.thread == kNoId ? kNoId : catalog_.threads[point.thread].process;
    Add({point.time_ns, process, point.thread}, "value", point.name, OrNull(point.value), {});
  }

  // Rates are of the time since the process's row before.
  void AddLoad(const profile::LoadRow& row) {
    if (!has_process_[row.process]) return;
    const Place place{row.time_ns, row.process, kNoId};
    Add(place, "load", "resident_memory", row.resident_bytes, "bytes");
    Add(place, "load", "free_memory", row.free_bytes, "bytes");
    const std::optional<profile::LoadRow> before = std::exchange(last_load_, row);
    if (!before || before->process != row.process || before->time_ns >= row.time_ns) return;
    const auto rate = [&](std::int64_t profile::LoadRow::*sum) {
      return (static_cast<double>(row.*sum) - static_cast<double>((*before).*sum)) /
             (Seconds(row.time_ns) - Seconds(before->time_ns));
    };
    Add(place, "load", "cpu_load", rate(&profile::LoadRow::cpu_ns) / 1e9, "cores");
    Add(place, "load", "minor_faults", rate(&profile::LoadRow::minor_faults), "per second");
    Add(place, "load", "major_faults", rate(&profile::LoadRow::major_faults), "per second");
  }

  void AddInterval(Id thread, const profile::Interval& interval) {
    const auto first = static_cast<std::size_t>(interval.first_counter);
    const std::size_t end = std::min(first + interval.counts.size(), catalog_.counters.size());
    for (std::size_t i = first;
         i < end && catalog_.counters[i].group == catalog_.counters[first].group; ++i) {
      Add({interval.time_ns, catalog_.threads[thread].process, thread}, "counter",
          catalog_.counters[i].name, interval.counts[i - first], "events");
    }
  }

  std::vector<Reading> Take() {
    std::ranges::stable_sort(readings_, {}, &Reading::time_ns);
    return std::move(readings_);
  }

 private:
  struct Place {
    std::int64_t time_ns;
    Id process;
    Id thread;
  };

  void Add(const Place& at, const char* kind, const std::string& name, const Cell& value,
           const Cell& unit) {
    const profile::Profile::Window& window = selection_.window();
    if (at.time_ns < window.from_ns || at.time_ns >= window.until_ns) return;
    readings_.push_back({at.time_ns, at.process, at.thread, kind, name, value, unit});
  }

  const Selection& selection_;
  const profile::Catalog& catalog_;
  std::vector<bool> has_process_;
  std::optional<profile::LoadRow> last_load_;
  std::vector<Reading> readings_;
};

}  // namespace

std::vector<Reading> ReadingsOf(const Selection& selection, bool with_counters) {
  const profile::Profile& profile = selection.profile();
  Timeline timeline(selection);
  selection.Check(profile::ForEachPoint(profile, [&](const auto& p) { timeline.AddPoint(p); }));
  selection.Check(profile::ForEachLoad(profile, [&](const auto& row) { timeline.AddLoad(row); }));
  if (!with_counters) return timeline.Take();
  selection.Check(profile.ForEachInterval(selection.window(), [&](Id thread, const auto& interval) {
    timeline.AddInterval(thread, interval);
  }));
  return timeline.Take();
}

Table TimelineView(const Selection& selection) {
  const profile::Catalog& catalog = selection.catalog();
  Table table{{{"time", Type::kSeconds},
               {"rank", Type::kCount, catalog.run.ranks > 0},
               {"pid", Type::kCount, catalog.run.ranks == 0},
               {"tid", Type::kCount, false},
               {"kind", Type::kText, false},
               {"name", Type::kText},
               {"value", Type::kNumber},
               {"unit", Type::kText}}};
  for (const Reading& reading : ReadingsOf(selection)) {
    const bool is_placed = reading.process != kNoId;
    table.rows.push_back(
        {Seconds(reading.time_ns),
         is_placed ? OrNull(catalog.processes[reading.process].rank) : Cell(),
         is_placed ? Cell(catalog.processes[reading.process].pid) : Cell(),
         reading.thread == kNoId ? Cell() : Cell(catalog.threads[reading.thread].tid), reading.kind,
         reading.name, reading.value, reading.unit});
  }
  if (!catalog.run.traced) {
    table.notes.emplace_back("Run with --trace for CPU load, memory and page faults over time.");
  }
  return table;
}

}  // namespace stallprof::analysis
