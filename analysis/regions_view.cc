#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>

#include "analysis/metrics.h"
#include "analysis/page/lanes.h"
#include "analysis/views.h"

namespace stallprof::analysis {
namespace {

using profile::Id;
using profile::kNoId;
using Type = Column::Type;

// All regions of one name.
struct Row {
  std::string name;
  std::int64_t count = 0;
  std::int64_t inclusive_ns = 0;
  std::int64_t exclusive_ns = 0;
  std::map<Id, std::int64_t> by_thread;
  std::set<std::string> parents;
  Counts counts;
};

// A region inside another of its name is in that one's totals already.
bool IsRecursive(const std::vector<profile::Region>& regions, Id id) {
  for (Id outer = regions[id].parent; outer != kNoId; outer = regions[outer].parent) {
    if (regions[outer].name == regions[id].name) return true;
  }
  return false;
}

std::vector<Row> GatherRows(const Selection& selection) {
  const std::vector<profile::Region>& regions = selection.catalog().regions;
  const std::vector<Counts> counts = CountsByRegion(selection);
  const auto passes = [&selection](Id id) {
    return id != kNoId && (selection.regions().empty() || selection.regions()[id]);
  };
  std::map<std::string, Row> by_name;
  std::vector<bool> is_added(regions.size());
  for (const profile::RegionTime& time : selection.catalog().region_times) {
    if (!selection.threads()[time.thread] || !passes(time.region)) continue;
    const profile::Region& region = regions[time.region];
    Row& row = by_name[region.name];
    row.name = region.name;
    row.count += time.count;
    row.exclusive_ns += time.wall_ns;
    if (passes(region.parent)) by_name[regions[region.parent].name].exclusive_ns -= time.wall_ns;
    if (region.parent != kNoId) row.parents.insert(regions[region.parent].name);
    if (IsRecursive(regions, time.region)) continue;
    row.inclusive_ns += time.wall_ns;
    row.by_thread[time.thread] += time.wall_ns;
    if (!is_added[time.region]) row.counts += counts[time.region];
    is_added[time.region] = true;
  }
  std::vector<Row> rows;
  for (auto& [name, row] : by_name) {
    if (row.count != 0 || row.inclusive_ns != 0) rows.push_back(std::move(row));
  }
  std::ranges::stable_sort(rows, std::greater(), &Row::inclusive_ns);
  return rows;
}

}  // namespace

Table LaneRegions(const Selection& selection, const Lanes& lanes) {
  const profile::Catalog& catalog = selection.catalog();
  std::map<std::pair<Id, std::string>, Row> rows;
  const auto row_of = [&](Id thread, Id region) -> Row& {
    return rows[{lanes.Of(thread), catalog.regions[region].name}];
  };
  const auto passes = [&](Id thread, Id region) {
    return lanes.Of(thread) != kNoId && region != kNoId &&
           (selection.regions().empty() || selection.regions()[region]);
  };
  for (const profile::RegionTime& time : catalog.region_times) {
    if (!passes(time.thread, time.region)) continue;
    Row& row = row_of(time.thread, time.region);
    row.count += time.count;
    row.exclusive_ns += time.wall_ns;
    const Id parent = catalog.regions[time.region].parent;
    if (passes(time.thread, parent)) row_of(time.thread, parent).exclusive_ns -= time.wall_ns;
    if (IsRecursive(catalog.regions, time.region)) continue;
    row.inclusive_ns += time.wall_ns;
    row.counts += CountsOf(time);
  }
  for (const profile::Count& count : catalog.counts) {
    if (!passes(count.thread, count.region) || IsRecursive(catalog.regions, count.region)) continue;
    row_of(count.thread, count.region).counts.Add(count);
  }
  Table table{{{"name", Type::kText},
               {"region", Type::kText},
               {"lane", Type::kCount, false},
               {"count", Type::kCount},
               {"inclusive_seconds", Type::kSeconds},
               {"exclusive_seconds", Type::kSeconds}}};
  std::vector<Counts> counts;
  for (const auto& [key, row] : rows) {
    table.rows.push_back({lanes.all()[key.first].name, key.second, std::int64_t{key.first},
                          row.count, Seconds(row.inclusive_ns),
                          Seconds(std::max<std::int64_t>(row.exclusive_ns, 0))});
    counts.push_back(row.counts);
  }
  Metrics(selection.profile()).AddColumns(table, counts, /*with_unavailable=*/false);
  return table;
}

Table RegionsView(const Selection& selection) {
  const std::vector<Row> rows = GatherRows(selection);
  const bool is_parallel =
      std::ranges::any_of(rows, [](const Row& row) { return row.by_thread.size() > 1; });
  Table table{{{"name", Type::kText},
               {"count", Type::kCount},
               {"inclusive_seconds", Type::kSeconds},
               {"exclusive_seconds", Type::kSeconds},
               {"threads", Type::kCount, is_parallel},
               {"longest_seconds", Type::kSeconds, is_parallel},
               {"within", Type::kText}}};
  const auto timed = [&selection](std::int64_t ns) {
    return selection.catalog().IsSimulated() ? Cell() : Cell(Seconds(ns));
  };
  std::vector<Counts> counts;
  for (const Row& row : rows) {
    std::int64_t longest_ns = 0;
    for (const auto& [thread, wall_ns] : row.by_thread) longest_ns = std::max(longest_ns, wall_ns);
    // A region that began in a pause has no time to take its inner regions' from.
    table.rows.push_back({row.name, row.count, timed(row.inclusive_ns),
                          timed(std::max<std::int64_t>(row.exclusive_ns, 0)),
                          std::int64_t{std::ssize(row.by_thread)}, timed(longest_ns),
                          OrNull(fmt::format("{}", fmt::join(row.parents, ", ")))});
    counts.push_back(row.counts);
  }
  Metrics(selection.profile()).AddColumns(table, counts, /*with_unavailable=*/true);
  if (selection.catalog().regions.empty()) {
    table.notes.emplace_back(
        "The program marked no regions. Mark them with stallprof_region_begin and "
        "stallprof_region_end, from <stallprof/stallprof.h>.");
  } else if (!selection.functions().empty() || selection.has_data_filter() ||
             selection.has_time_filter()) {
    table.notes.emplace_back(
        "A region's figures are exact totals, which only --rank, --host, --thread and --region can "
        "filter.");
  }
  return table;
}

}  // namespace stallprof::analysis
