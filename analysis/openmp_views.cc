// The views of OpenMP: a row for each parallel region, and one for each thread.
#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <tuple>

#include "analysis/calls.h"
#include "analysis/metrics.h"
#include "analysis/views.h"
#include "profile/call_reader.h"
#include "recording/call_records.h"

namespace stallprof::analysis {
namespace {

using profile::CallRow;
using profile::CallSite;
using profile::Id;
using profile::kNoId;
using recording::CallKind;
using recording::kTeamNumbers;
using Type = Column::Type;

std::int64_t WaitNs(const TimeByKind& times) { return times.Sum(recording::IsOpenMpWait); }

void AddWaitColumns(Table& table) {
  for (const char* key : {"barrier_seconds", "lock_seconds", "critical_seconds", "other_seconds"}) {
    table.columns.push_back({key, Type::kSeconds});
  }
}

void AddWaitCells(const TimeByKind& times, std::vector<Cell>& row) {
  for (const CallKind kind : {CallKind::kOpenMpBarrier, CallKind::kOpenMpLock,
                              CallKind::kOpenMpCritical, CallKind::kOpenMpOther}) {
    row.emplace_back(Seconds(times[kind]));
  }
}

// Text leaves out the kinds of wait that the program does not have.
void HideEmptyWaits(Table& table) {
  for (const char* key : {"lock_seconds", "critical_seconds", "other_seconds"}) {
    const std::size_t column = *table.IndexOf(key);
    table.columns[column].in_text = std::ranges::any_of(
        table.rows, [column](const std::vector<Cell>& row) { return row[column] != Cell(0.0); });
  }
}

void SortBy(const std::string& key, Table& table) {
  std::ranges::stable_sort(table.rows, std::greater(),
                           [column = *table.IndexOf(key)](const std::vector<Cell>& row) {
                             return std::get<double>(row[column]);
                           });
}

std::int64_t LifeNs(const profile::Thread& thread) {
  return std::max<std::int64_t>(thread.end_ns - thread.start_ns - thread.paused_ns, 0);
}

void AddNotes(const Calls& calls, Table& table) {
  for (const std::string& note : calls.Notes()) table.notes.push_back(note);
  if (!table.rows.empty()) return;
  table.notes.emplace_back(
      "No OpenMP region was counted. They are counted under `stallprof run`, if the runtime is a "
      "shared library: LLVM's or Intel's, or a libgomp that is loaded when the program starts.");
}

// A directive in the source. Inlining and templates can make several functions of one.
struct Place {
  std::string name;
  Id file = kNoId;
  std::int64_t line = 0;

  auto Key() const { return std::tuple(file, line, line == 0 ? name : ""); }
};

// A region's path ends in the function that opens it, or with GCC at the start of its body.
Place PlaceOf(const profile::Catalog& catalog, Id path) {
  Id outer = path;
  while (catalog.locations[catalog.paths[outer].location].inlined &&
         catalog.paths[outer].parent != kNoId) {
    outer = catalog.paths[outer].parent;
  }
  const profile::Function& body =
      catalog.functions[catalog.locations[catalog.paths[outer].location].function];
  if (body.name.find("._omp_fn.") != std::string::npos) return {body.name, body.file, body.line};
  const profile::Location& call = catalog.locations[catalog.paths[path].location];
  return {catalog.functions[call.function].name, call.file, call.line};
}

// What the threads with one number in a region's teams did, in one process.
struct Member {
  std::int64_t shares = 0;
  std::int64_t ns = 0;  // With the waits.
  std::int64_t wait_ns = 0;
};

struct Visits {
  std::int64_t count = 0;
  std::int64_t ns = 0;
  std::map<std::int64_t, Member> members;
};

struct Region {
  Place place;
  bool is_nested = true;
  std::map<Id, Visits> by_process;
  TimeByKind waits;
};

struct ProcessTimes {
  std::int64_t life_ns = 0;
  std::int64_t parallel_ns = 0;
};

class RegionSums {
 public:
  RegionSums(const Selection& selection, const Calls& calls)
      : selection_(selection), catalog_(selection.catalog()) {
    // Whatever the filters, since a worker's calls name their region by the opener's.
    selection.Check(profile::ForEachCallRow(
        selection.profile(), calls.lists(),
        [&](const CallRow& row) { AddOpening(row, calls.lists().sites[row.site]); }));
    calls.ForEach([this](const CallRow& row, const CallSite& site) { Add(row, site); });
  }

  Table MakeTable() const;

 private:
  void AddOpening(const CallRow& row, const CallSite& site);
  void Add(const CallRow& row, const CallSite& site);
  std::vector<Cell> RowOf(const Region& region) const;
  ProcessTimes WallTimes() const;

  const Selection& selection_;
  const profile::Catalog& catalog_;
  std::map<decltype(Place().Key()), Region> regions_;
  absl::flat_hash_map<Id, Region*> by_site_;
  absl::flat_hash_map<std::pair<Id, std::int64_t>, Region*> by_opening_;  // Process and group.
  absl::flat_hash_map<Id, std::int64_t> parallel_ns_;                     // By opening thread.
  TimeByKind serial_waits_;
};

void RegionSums::AddOpening(const CallRow& row, const CallSite& site) {
  if (site.kind() != CallKind::kParallelRegion) return;
  Region*& region = by_site_[row.site];
  if (region == nullptr) {
    const Place place = PlaceOf(catalog_, site.path);
    region = &regions_.try_emplace(place.Key(), Region{place}).first->second;
  }
  by_opening_[{catalog_.threads[row.thread].process, row.group / kTeamNumbers}] = region;
  if (site.name == recording::kNestedRegion.name.data()) return;
  region->is_nested = false;
  parallel_ns_[row.thread] += row.ns;
}

void RegionSums::Add(const CallRow& row, const CallSite& site) {
  if (!recording::IsOpenMp(site.kind())) return;
  const Id process = catalog_.threads[row.thread].process;
  const auto known = by_opening_.find({process, row.group / kTeamNumbers});
  if (known == by_opening_.end()) {
    serial_waits_[site.kind()] += row.ns;
    return;
  }
  Region& region = *known->second;
  Visits& visits = region.by_process[process];
  if (site.kind() == CallKind::kParallelRegion) {
    visits.count += row.calls;
    visits.ns += row.ns;
    return;
  }
  Member& member = visits.members[row.group % kTeamNumbers];
  if (site.kind() == CallKind::kRegionShare) {
    member.shares += row.calls;
    member.ns += row.ns;
    return;
  }
  if (site.name == recording::kLastBarrier.name.data())
    member.ns += row.ns;  // It follows the share.
  member.wait_ns += row.ns;
  region.waits[site.kind()] += row.ns;
}

std::vector<Cell> RegionSums::RowOf(const Region& region) const {
  std::int64_t count = 0;
  std::int64_t ns = 0;
  std::int64_t threads = 0;
  double thread_ns = 0;
  double work_ns = 0;
  double even_ns = 0;  // The work, if every thread had as much as the busiest of its process.
  for (const auto& [process, visits] : region.by_process) {
    Member most;
    std::int64_t most_work_ns = 0;
    for (const auto& [number, member] : visits.members) {
      const std::int64_t own_ns = std::max<std::int64_t>(member.ns - member.wait_ns, 0);
      most = {std::max(most.shares, member.shares), std::max(most.ns, member.ns)};
      most_work_ns = std::max(most_work_ns, own_ns);
      work_ns += static_cast<double>(own_ns);
      thread_ns += static_cast<double>(member.ns);
    }
    // A filter may have left only workers.
    count += visits.count != 0 ? visits.count : most.shares;
    ns += visits.count != 0 ? visits.ns : most.ns;
    threads = std::max<std::int64_t>(threads, std::ssize(visits.members));
    even_ns += static_cast<double>(most_work_ns) * static_cast<double>(visits.members.size());
  }
  const std::int64_t wait_ns = WaitNs(region.waits);
  std::vector<Cell> row{
      region.place.name,
      selection_.FileCell(region.place.file),
      Selection::LineCell(region.place.line),
      count,
      threads,
      Seconds(ns),
      even_ns > 0 ? Cell(1 - work_ns / even_ns) : Cell(),
      Seconds(wait_ns),
      thread_ns > 0 ? Cell(std::min(static_cast<double>(wait_ns) / thread_ns, 1.0)) : Cell(),
      region.is_nested,
      Seconds(static_cast<std::int64_t>(work_ns))};
  AddWaitCells(region.waits, row);
  return row;
}

Table RegionSums::MakeTable() const {
  Table table{{{"name", Type::kText},
               {"file", Type::kFile},
               {"line", Type::kCount, false},
               {"count", Type::kCount},
               {"threads", Type::kCount},
               {"seconds", Type::kSeconds},
               {"imbalance", Type::kShare},
               {"wait_seconds", Type::kSeconds},
               {"wait_share", Type::kShare, false},
               {"nested", Type::kFlag, false},
               {"work_seconds", Type::kSeconds, false}}};
  AddWaitColumns(table);
  for (const auto& [key, region] : regions_) {
    if (!region.by_process.empty()) table.rows.push_back(RowOf(region));
  }
  if (!table.rows.empty() && selection_.functions().empty()) {
    const auto [life_ns, parallel_ns] = WallTimes();
    std::vector<Cell>& row = table.rows.emplace_back(*table.IndexOf("barrier_seconds"));
    row[0] = std::string("<serial>");
    row[*table.IndexOf("seconds")] = Seconds(life_ns - parallel_ns);
    row[*table.IndexOf("wait_seconds")] = Seconds(WaitNs(serial_waits_));
    AddWaitCells(serial_waits_, row);
    table.notes.push_back(fmt::format(
        "{:.3g} s in parallel regions, {:.3g} s ({:.0f}%) serial. The wait of <serial> is that of "
        "idle workers.",
        Seconds(parallel_ns), Seconds(life_ns - parallel_ns),
        100 * (1 - Seconds(parallel_ns) / Seconds(std::max<std::int64_t>(life_ns, 1)))));
  }
  SortBy("seconds", table);
  HideEmptyWaits(table);
  return table;
}

// Of the chosen processes that have regions. Where several threads open regions, the one that is
// in them longest counts.
ProcessTimes RegionSums::WallTimes() const {
  std::vector<ProcessTimes> processes(catalog_.processes.size());
  std::vector<bool> is_chosen(processes.size());
  for (Id id = 0; id < catalog_.threads.size(); ++id) {
    const profile::Thread& thread = catalog_.threads[id];
    ProcessTimes& times = processes[thread.process];
    times.life_ns = std::max(times.life_ns, LifeNs(thread));
    if (const auto opened = parallel_ns_.find(id); opened != parallel_ns_.end()) {
      times.parallel_ns = std::max(times.parallel_ns, opened->second);
    }
    if (selection_.threads()[id]) is_chosen[thread.process] = true;
  }
  ProcessTimes sum;
  for (std::size_t id = 0; id < processes.size(); ++id) {
    if (!is_chosen[id] || processes[id].parallel_ns == 0) continue;
    sum.life_ns += std::max(processes[id].life_ns, processes[id].parallel_ns);
    sum.parallel_ns += processes[id].parallel_ns;
  }
  return sum;
}

}  // namespace

Table OpenMpView(const Selection& selection) {
  const Calls calls(selection);
  Table table = RegionSums(selection, calls).MakeTable();
  AddNotes(calls, table);
  return table;
}

Table OpenMpThreadsView(const Selection& selection) {
  struct Sums {
    TimeByKind times;
    std::int64_t shares = 0;
    std::set<std::int64_t> numbers;
  };
  const profile::Catalog& catalog = selection.catalog();
  const Calls calls(selection);
  std::map<Id, Sums> by_thread;
  calls.ForEach([&](const CallRow& row, const CallSite& site) {
    if (!recording::IsOpenMp(site.kind())) return;
    Sums& sums = by_thread[row.thread];
    sums.times[site.kind()] += row.ns;
    if (site.kind() != CallKind::kRegionShare) return;
    sums.shares += row.calls;
    sums.numbers.insert(row.group % kTeamNumbers);
  });
  Table table{{{"name", Type::kText},
               {"host", Type::kText, false},
               {"rank", Type::kCount, catalog.run.ranks > 0},
               {"pid", Type::kCount, false},
               {"tid", Type::kCount},
               {"number", Type::kCount},
               {"count", Type::kCount},
               {"seconds", Type::kSeconds},
               {"wait_seconds", Type::kSeconds},
               {"idle_seconds", Type::kSeconds}}};
  AddWaitColumns(table);
  for (const auto& [id, sums] : by_thread) {
    const profile::Thread& thread = catalog.threads[id];
    const profile::Process& process = catalog.processes[thread.process];
    table.rows.push_back({OrNull(thread.name), process.host, OrNull(process.rank), process.pid,
                          thread.tid, sums.numbers.empty() ? Cell() : Cell(*sums.numbers.rbegin()),
                          sums.shares, Seconds(LifeNs(thread)), Seconds(WaitNs(sums.times)),
                          Seconds(sums.times[CallKind::kOpenMpIdle])});
    AddWaitCells(sums.times, table.rows.back());
  }
  SortBy("wait_seconds", table);
  HideEmptyWaits(table);
  AddNotes(calls, table);
  return table;
}

}  // namespace stallprof::analysis
