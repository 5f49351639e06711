#include "analysis/data_view.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "analysis/views.h"

namespace stallprof::analysis {
namespace {

using Type = Column::Type;

bool IsEstimated(const DataCost& cost) {
  return 2 * cost.tally.estimated_weight > cost.tally.weight;
}

}  // namespace

std::vector<DataCost> DataCosts(const Selection& selection) {
  std::vector<DataCost> costs(selection.catalog().buckets.size());
  for (const profile::Total& total : selection.totals()) costs[total.bucket].tally += total.tally;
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
  std::ranges::stable_sort(costs, std::greater(), [](const DataCost& cost) {
    return std::pair(cost.weight, cost.tally.weight);
  });
  return costs;
}

std::vector<std::string> DataNotes(const Selection& selection, const std::vector<DataCost>& costs) {
  std::vector<std::string> notes;
  const auto no_address = std::ranges::find(costs, profile::kNoAddress, &DataCost::bucket);
  if (no_address != costs.end() && selection.Share(no_address->weight) > 0.5) {
    notes.push_back(fmt::format(
        "Samples of {} carry no data address on this machine. Use -e page-faults, a precise "
        "memory event, or on x86-64 the default event.",
        selection.event().name));
  } else if (selection.event().counts_time && !costs.empty()) {
    notes.emplace_back(
        "Addresses were recovered from timer samples: a share is time spent waiting at accesses to "
        "a structure, not a count of misses.");
  }
  constexpr double kNoticeableShare = 0.05;
  if (std::ranges::any_of(costs, [&](const DataCost& cost) {
        return IsEstimated(cost) && selection.Share(cost.weight) >= kNoticeableShare;
      })) {
    notes.emplace_back(
        "Small blocks are tracked by sample, so their site is estimated from the blocks around "
        "them; ~ marks such figures.");
  }
  return notes;
}

Table DataTable(const Selection& selection, const std::vector<DataCost>& costs) {
  const bool has_latency = selection.sum().latency > 0;
  Table table{{{"name", Type::kText},
               {"kind", Type::kText},
               {"share", Type::kShare},
               {"share_error", Type::kShare, false},
               {"unfiltered_share", Type::kShare, selection.event().counts_time},
               selection.AmountColumn(!selection.event().counts_time),
               {"samples", Type::kCount, false},
               {"latency", Type::kNumber, false},
               {"latency_per_event", Type::kNumber, has_latency},
               {"bytes", Type::kBytes},
               {"blocks", Type::kCount},
               {"file", Type::kFile},
               {"line", Type::kCount, false},
               {"site", Type::kText, false},
               {"source", Type::kText, false},
               {"size_estimated", Type::kFlag, false},
               {"uncertain", Type::kFlag, false}}};
  for (const DataCost& cost : costs) {
    const profile::Bucket& bucket = selection.catalog().buckets[cost.bucket];
    const auto weight = static_cast<double>(cost.tally.weight);
    const double share = selection.Share(cost.weight);
    const bool shows_latency = has_latency && weight > 0;
    table.rows.push_back(
        {bucket.name, bucket.kind, share, selection.Error(share), selection.Share(weight),
         selection.Amount(cost.weight), cost.samples,
         shows_latency ? Cell(cost.tally.latency) : Cell(),
         shows_latency ? Cell(cost.tally.latency / weight) : Cell(), OrNull(bucket.bytes),
         OrNull(bucket.blocks), selection.FileCell(bucket.file), Selection::LineCell(bucket.line),
         OrNull(bucket.site), IsEstimated(cost) ? "estimated" : selection.event().source,
         bucket.size_is_estimated, bucket.uncertain});
  }
  return table;
}

Table DataView(const Selection& selection) {
  const std::vector<DataCost> costs = DataCosts(selection);
  Table table = DataTable(selection, costs);
  table.notes = DataNotes(selection, costs);
  return table;
}

}  // namespace stallprof::analysis
