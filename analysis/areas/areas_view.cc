#include "analysis/areas/areas_view.h"

#include <absl/container/flat_hash_map.h>
#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "analysis/areas/area_code.h"
#include "analysis/call_counts.h"
#include "analysis/calls.h"
#include "analysis/metrics.h"
#include "analysis/parallel.h"

namespace stallprof::analysis {
namespace {

using Type = Column::Type;

using profile::Id;
using profile::kNoId;
using recording::CallKind;

// By path, the weight of the samples that were in a parallel region, or beside another thread or
// rank at work. Waiting for one is not work.
std::vector<double> ParallelWeights(const Selection& selection, const Calls& calls) {
  constexpr std::int64_t kSliceNs = 25'000'000;  // Holds a sample of every busy thread.
  constexpr Id kSeveral = kNoId - 1;
  const profile::Catalog& catalog = selection.catalog();
  std::vector<double> weights(catalog.paths.size());
  if (catalog.threads.size() < 2) return weights;
  const std::vector<bool> is_waiting = PathsThatWait(catalog, calls, /*is_parallel=*/true);
  const std::vector<bool> in_openmp = PathsInOpenMp(catalog);
  // Regions are often shorter than a slice, so a team's other threads do not count for it.
  const auto worker_of = [&](Id thread, std::int64_t path) {
    const auto first = std::ranges::lower_bound(catalog.threads, catalog.threads[thread].process,
                                                {}, &profile::Thread::process);
    return in_openmp[path] ? static_cast<Id>(first - catalog.threads.begin()) : thread;
  };
  absl::flat_hash_map<std::int64_t, Id> workers;  // By slice.
  profile::Profile::Window window = selection.window();
  window.threads.assign(window.threads.size(), true);
  selection.Check(selection.profile().ForEachSample(window, [&](Id thread, const auto& sample) {
    if (is_waiting[sample.path] || catalog.events[sample.event].IsSimulated()) return;
    const Id own = worker_of(thread, sample.path);
    Id& worker = workers.try_emplace(sample.time_ns / kSliceNs, own).first->second;
    if (worker != own) worker = kSeveral;
  }));
  selection.ForEachSample([&](Id /*thread*/, const profile::Sample& sample) {
    const auto worker = workers.find(sample.time_ns / kSliceNs);
    if (in_openmp[sample.path] || is_waiting[sample.path] ||
        (worker != workers.end() && worker->second == kSeveral)) {
      weights[sample.path] += static_cast<double>(sample.weight);
    }
  });
  return weights;
}

struct AreaCalls {
  double io_seconds = 0;
  std::int64_t io_bytes = 0;
  double mpi_seconds = 0;
  std::int64_t mpi_bytes = 0;
};

// A Fortran statement holds the calls that it makes, so a file takes the longer of the two.
AreaCalls CallsOf(const Area& area, const std::vector<bool>& is_inside, const Calls& calls,
                  std::vector<std::string>& notes) {
  const std::vector<std::string>& files = calls.lists().objects;
  std::vector<bool> is_named(files.size());
  for (const Area::Entry& entry : area.entries) {
    if (entry.kind < Area::Entry::Kind::kUnit) continue;
    bool is_found = false;
    calls.ForEach([&](const profile::CallRow& row, const profile::CallSite& site) {
      if (row.object == kNoId || !recording::IsIo(site.kind())) return;
      if (entry.kind == Area::Entry::Kind::kPath
              ? IsPathLike(entry.text, files[row.object])
              : site.kind() == CallKind::kFortranStatement &&
                    static_cast<std::int32_t>(row.group) == entry.first) {
        is_named[row.object] = true;
        is_found = true;
      }
    });
    if (!is_found)
      notes.push_back(entry.Stale(area.name, "names nothing that was read or written."));
  }
  AreaCalls sums;
  std::map<Id, std::pair<std::int64_t, std::int64_t>> ns_by_file;
  calls.ForEach([&](const profile::CallRow& row, const profile::CallSite& site) {
    if (!is_inside[site.path] && (row.object == kNoId || !is_named[row.object])) return;
    if (site.kind() == CallKind::kFortranStatement) {
      ns_by_file[row.object].second += row.ns;
    } else if (site.kind() == CallKind::kIo) {
      ns_by_file[row.object].first += row.ns;
      sums.io_bytes += row.bytes;
    } else if (recording::IsMpi(site.kind()) && !site.nested) {
      sums.mpi_seconds += Seconds(row.ns);
      if (row.direction() == recording::Direction::kOut) sums.mpi_bytes += row.bytes;
    }
  });
  for (const auto& [file, ns] : ns_by_file)
    sums.io_seconds += Seconds(std::max(ns.first, ns.second));
  return sums;
}

// Weights of the selection's event.
struct AreaWeights {
  double inclusive = 0;
  double exclusive = 0;
  double self = 0;
  double stalled = 0;
  double parallel = 0;
};

Table EmptyAreas(const Selection& selection, const Calls& calls) {
  const bool is_timed = selection.event().counts_time;
  const bool has_mpi =
      std::ranges::any_of(calls.lists().sites, recording::IsMpi, &profile::CallSite::kind);
  const bool has_threads = is_timed && selection.catalog().threads.size() > 1;
  return {{{"name", Type::kText},
           {"share", Type::kShare},
           {"share_error", Type::kShare, false},
           {"count", Type::kCount},
           {"inclusive_seconds", Type::kSeconds},
           {"exclusive_seconds", Type::kSeconds},
           {"self_seconds", Type::kSeconds, false},
           {"stalled_seconds", Type::kSeconds},
           {"serial_seconds", Type::kSeconds, has_threads},
           {"parallel_seconds", Type::kSeconds, has_threads},
           {"io_seconds", Type::kSeconds},
           {"io_bytes", Type::kBytes, false},
           {"mpi_seconds", Type::kSeconds, has_mpi},
           {"mpi_bytes", Type::kBytes, false},
           selection.AmountColumn(!is_timed)}};
}

}  // namespace

Table AreasView(const Selection& selection) {
  const profile::Catalog& catalog = selection.catalog();
  const Calls calls(selection);
  Table table = EmptyAreas(selection, calls);
  if (selection.areas().empty()) {
    table.notes.emplace_back(
        "Name a file of areas with --areas. `stallprof areas` writes one to start from.");
    return table;
  }
  AreaCode code(catalog);
  std::vector<std::vector<bool>> marks;
  std::vector<bool> is_marked(catalog.locations.size());
  for (const Area& area : selection.areas()) {
    marks.push_back(code.Find(area, table.notes));
    std::transform(is_marked.begin(), is_marked.end(), marks.back().begin(), is_marked.begin(),
                   std::logical_or());
  }
  std::vector<Id> innermost;  // By path: the last of its locations that is in any area.
  innermost.reserve(catalog.paths.size());
  for (const profile::Path& path : catalog.paths) {
    innermost.push_back(is_marked[path.location] ? path.location
                        : path.parent == kNoId   ? kNoId
                                                 : innermost[path.parent]);
  }
  const std::vector<double> parallel = ParallelWeights(selection, calls);
  const bool is_counted = Metrics::AreCounted(catalog);
  std::vector<Counts> counts;
  for (std::size_t index = 0; const Area& area : selection.areas()) {
    const std::vector<bool>& own = marks[index++];
    std::vector<bool> is_inside;
    std::vector<Id> row_of;
    AreaWeights sums;
    for (Id id = 0; const profile::Path& path : catalog.paths) {
      is_inside.push_back(own[path.location] || (path.parent != kNoId && is_inside[path.parent]));
      row_of.push_back(is_inside.back() ? 0 : kNoId);
      if (is_inside[id]) sums.parallel += parallel[id];
      ++id;
    }
    for (const profile::Total& total : selection.totals()) {
      if (!is_inside[total.path]) continue;
      const auto weight = static_cast<double>(total.tally.weight);
      const std::string& kind = catalog.buckets[total.bucket].kind;
      sums.inclusive += weight;
      if (own[innermost[total.path]]) sums.exclusive += weight;
      if (own[catalog.paths[total.path].location]) sums.self += weight;
      if (kind != "none" && kind != "unknown") sums.stalled += total.tally.stall_weight;
    }
    const AreaCalls called = CallsOf(area, is_inside, calls, table.notes);
    const auto time = [&](double ns) {
      return selection.event().counts_time ? Cell(ns / 1e9) : Cell();
    };
    const auto timed = [&](auto value) { return calls.AreTimed() ? Cell(value) : Cell(); };
    const double share = selection.Share(sums.inclusive);
    table.rows.push_back(
        {area.name, share, selection.Error(share), OrNull(CallsOfFunctions(selection, own)),
         time(sums.inclusive), time(sums.exclusive), time(sums.self), time(sums.stalled),
         time(sums.inclusive - sums.parallel), time(sums.parallel), timed(called.io_seconds),
         timed(called.io_bytes), timed(called.mpi_seconds), timed(called.mpi_bytes),
         selection.Amount(sums.inclusive)});
    if (is_counted) counts.push_back(CountsByRow(selection, row_of, {}, 1)[0]);
  }
  if (is_counted)
    Metrics(selection.profile()).AddColumns(table, counts, /*with_unavailable=*/false);
  std::ranges::stable_sort(table.rows, std::greater(),
                           [](const auto& row) { return NumberIn(row[1]); });
  std::ranges::copy(calls.Notes(), std::back_inserter(table.notes));
  return table;
}

}  // namespace stallprof::analysis
