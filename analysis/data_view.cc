#include "analysis/data_view.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "analysis/views.h"

namespace stallprof::analysis {
namespace {

using Type = Column::Type;

// In the order of events::Level, after kUnknown.
constexpr std::array kLevelKeys = {"l1_share",  "lfb_share",    "l2_share",      "l3_share",
                                   "ram_share", "remote_share", "l3_miss_share", "other_share"};
static_assert(kLevelKeys.size() + 1 == events::kLevelNames.size());

// The hardware picks the loads that it samples from, so samples times periods is no count of
// loads, and latencies times periods no count of cycles. A total is therefore that of the samples,
// where each counts by its period over the event's mean period.
double MeanWeight(const Selection& selection) {
  profile::Tally all;
  for (const profile::Total& total : selection.profile().totals()) {
    if (&selection.catalog().events[total.event] == &selection.event()) all += total.tally;
  }
  return static_cast<double>(all.weight) / static_cast<double>(all.samples);
}

// Each level's part of a bucket's accesses, and the part that missed the TLB.
void AddLevels(const std::vector<DataCost>& costs, Table& table) {
  const auto add = [&](const char* key, auto part_and_whole) {
    Column& column = table.columns.emplace_back(Column{key, Type::kShare, false});
    for (std::size_t row = 0; row < costs.size(); ++row) {
      const auto [part, whole] = part_and_whole(costs[row]);
      Cell& cell = table.rows[row].emplace_back();
      if (whole != 0) cell = static_cast<double>(part) / static_cast<double>(whole);
      column.in_text |= part != 0;
    }
  };
  for (std::size_t level = 1; level <= kLevelKeys.size(); ++level) {
    add(kLevelKeys[level - 1], [level](const DataCost& cost) {
      const bool is_known = cost.weight_by_level[0] != cost.tally.weight;
      return std::pair(cost.weight_by_level[level], is_known ? cost.tally.weight : 0);
    });
  }
  add("tlb_miss_share", [](const DataCost& cost) {
    return std::pair(cost.tally.tlb_miss_weight, cost.tally.tlb_weight);
  });
}

}  // namespace

std::vector<DataCost> DataCosts(const Selection& selection) {
  std::vector<DataCost> costs(selection.catalog().buckets.size());
  for (const profile::Total& total : selection.totals()) {
    costs[total.bucket].tally += total.tally;
    costs[total.bucket].weight_by_level[total.level] += total.tally.weight;
  }
  DataCost in_cache{profile::kInCache};
  for (profile::Id bucket = 0; bucket < costs.size(); ++bucket) {
    DataCost& cost = costs[bucket];
    const auto weight = static_cast<double>(cost.tally.weight);
    cost.bucket = bucket;
    cost.weight = cost.tally.stall_weight;
    cost.samples =
        weight == 0 ? cost.tally.samples
                    : std::llround(static_cast<double>(cost.tally.samples) * cost.weight / weight);
    in_cache.weight += weight - cost.weight;
    in_cache.samples += cost.tally.samples - cost.samples;
  }
  costs[profile::kInCache] = in_cache;
  std::erase_if(costs,
                [](const DataCost& cost) { return cost.tally.samples == 0 && cost.weight <= 0; });
  const double latency = selection.sum().latency;
  for (DataCost& cost : costs) {
    cost.share = latency > 0 ? cost.tally.latency / latency : selection.Share(cost.weight);
    cost.error = latency > 0 ? selection.LatencyError(cost.share) : selection.Error(cost.share);
  }
  std::ranges::stable_sort(costs, std::greater(), [](const DataCost& cost) {
    return std::pair(cost.share, cost.tally.weight);
  });
  return costs;
}

std::vector<std::string> DataNotes(const Selection& selection, const std::vector<DataCost>& costs) {
  std::vector<std::string> notes;
  const auto no_address = std::ranges::find(costs, profile::kNoAddress, &DataCost::bucket);
  const bool lacks_addresses = no_address != costs.end() && no_address->share > 0.5;
  if (lacks_addresses && selection.catalog().run.imported) {
    notes.emplace_back(
        "These samples carry no data address. Record with `perf mem record`, or use `stallprof "
        "run`.");
  } else if (lacks_addresses) {
    notes.push_back(fmt::format(
        "Samples of {} carry no data address on this machine. Use -e page-faults, -e mem where "
        "`stallprof doctor` finds PEBS, IBS or SPE, or -e time.",
        selection.event().name));
  } else if (selection.event().IsSimulated()) {
    notes.push_back(fmt::format("Shares are of simulated {}.",
                                selection.event().name == "memtime"
                                    ? "memtime: cycles in the caches and memory, with no overlap"
                                    : selection.event().name));
  } else if (selection.sum().latency > 0) {
    notes.emplace_back(
        "A share is of the sampled loads' latency, in cycles. Latencies overlap, so it is not time "
        "that a fix would save.");
  } else if (selection.event().counts_time && !costs.empty()) {
    notes.emplace_back(
        "Addresses were recovered from timer samples: a share is time spent waiting at accesses to "
        "a structure, not a count of misses.");
  }
  constexpr double kNoticeableShare = 0.05;
  if (std::ranges::any_of(costs, [](const DataCost& cost) {
        return cost.IsEstimated() && cost.share >= kNoticeableShare;
      })) {
    notes.emplace_back(
        "Small blocks are tracked by sample, so their site is estimated from the blocks around "
        "them; ~ marks such figures.");
  }
  return notes;
}

Table DataTable(const Selection& selection, const std::vector<DataCost>& costs) {
  const bool has_latency = selection.sum().latency > 0;
  const bool adds_variable = std::ranges::any_of(costs, [&selection](const DataCost& cost) {
    const profile::Bucket& bucket = selection.catalog().buckets[cost.bucket];
    return !bucket.variable.empty() && bucket.variable != bucket.name;
  });
  Table table{{{"name", Type::kText},
               {"variable", Type::kText, adds_variable},
               {"kind", Type::kText, !has_latency},
               {"share", Type::kShare},
               {"share_error", Type::kShare, false},
               {"unfiltered_share", Type::kShare, selection.event().counts_time},
               selection.AmountColumn(!selection.event().counts_time && !has_latency),
               {"samples", Type::kCount, false},
               {"latency", Type::kNumber, has_latency},
               {"latency_per_event", Type::kNumber, has_latency},
               {"bytes", Type::kBytes},
               {"blocks", Type::kCount, !has_latency},
               {"file", Type::kFile},
               {"line", Type::kCount, false},
               {"site", Type::kText, false},
               {"source", Type::kText, false},
               {"size_estimated", Type::kFlag, false},
               {"uncertain", Type::kFlag, false}}};
  const double mean_weight = has_latency ? MeanWeight(selection) : 0;
  for (const DataCost& cost : costs) {
    const profile::Bucket& bucket = selection.catalog().buckets[cost.bucket];
    const auto weight = static_cast<double>(cost.tally.weight);
    const bool shows_latency = has_latency && weight > 0;
    table.rows.push_back(
        {bucket.name, OrNull(bucket.variable), bucket.kind, cost.share, cost.error,
         selection.Share(weight), selection.Amount(cost.weight), cost.samples,
         shows_latency ? Cell(cost.tally.latency / mean_weight) : Cell(),
         shows_latency ? Cell(cost.tally.latency / weight) : Cell(), OrNull(bucket.bytes),
         OrNull(bucket.blocks), selection.FileCell(bucket.file), Selection::LineCell(bucket.line),
         OrNull(bucket.site), cost.IsEstimated() ? "estimated" : selection.event().source,
         bucket.size_is_estimated, bucket.uncertain});
  }
  AddLevels(costs, table);
  return table;
}

Table DataView(const Selection& selection) {
  const std::vector<DataCost> costs = DataCosts(selection);
  Table table = DataTable(selection, costs);
  table.notes = DataNotes(selection, costs);
  return table;
}

}  // namespace stallprof::analysis
