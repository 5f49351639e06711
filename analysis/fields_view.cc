#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "analysis/field_costs.h"
#include "analysis/views.h"

namespace stallprof::analysis {
namespace {

using profile::Id;
using Type = Column::Type;

using FieldSums = std::map<std::pair<Id, std::int64_t>, profile::FieldTally>;

double CostOf(const Selection& selection, const profile::Tally& tally) {
  return selection.sum().latency > 0 ? tally.latency : tally.stall_weight;
}

FieldSums SumByField(const Selection& selection) {
  FieldSums all;
  selection.ForEachFieldTotal([&all](const profile::FieldTotal& total) {
    const std::int64_t field = total.field == profile::kNoId ? -1 : std::int64_t{total.field};
    all[{total.bucket, field}] += total.sums;
  });
  return all;
}

std::vector<std::string> FieldNotes(const std::vector<FieldCost>& costs) {
  if (costs.empty()) {
    return {
        "No sample is known to be in a struct. Fields need data addresses, and come from the types "
        "of a build with -g, or else from the steps that its loops take. If an older stallprof "
        "built profile.db, delete it to have it built again."};
  }
  std::vector<std::string> notes = {
      "A cache line is charged to the member that is accessed first. Line used is static: the part "
      "of the line that the same loop touches, if it visits neighbouring elements too."};
  if (std::ranges::any_of(costs, [](const FieldCost& cost) {
        return cost.field != nullptr && cost.field->type.empty();
      })) {
    notes.emplace_back(
        "A name such as +24 is an offset in elements whose size was inferred from the code. Build "
        "with -g to get the members' names.");
  }
  return notes;
}

}  // namespace

std::vector<FieldCost> FieldCosts(const Selection& selection) {
  const std::vector<profile::Field>& fields = selection.catalog().fields;
  if (fields.empty()) return {};
  const FieldSums all = SumByField(selection);
  std::map<Id, double> by_bucket;
  for (const auto& [key, sums] : all) by_bucket[key.first] += CostOf(selection, sums.tally);
  const double latency = selection.sum().latency;
  std::vector<FieldCost> costs;
  for (const auto& [key, sums] : all) {
    const double cost = CostOf(selection, sums.tally);
    const bool has_line = 2 * sums.line_weight > static_cast<double>(sums.tally.weight);
    costs.push_back({key.first, key.second < 0 ? nullptr : &fields[key.second], sums.tally,
                     latency > 0 ? cost / latency : selection.Share(cost),
                     cost > 0 ? cost / by_bucket[key.first] : 0,
                     has_line ? std::optional(std::round(sums.line_use / sums.line_weight) / 1000)
                              : std::nullopt});
  }
  std::ranges::stable_sort(costs, std::greater(), [](const FieldCost& cost) {
    return std::pair(cost.share, cost.tally.weight);
  });
  return costs;
}

std::optional<FieldCost> CostliestField(const Selection& selection, Id bucket) {
  if (std::ranges::count(selection.catalog().fields, bucket, &profile::Field::bucket) == 0) {
    return std::nullopt;
  }
  const std::vector<FieldCost> costs = FieldCosts(selection);
  const auto first = std::ranges::find(costs, bucket, &FieldCost::bucket);
  return first == costs.end() || first->field == nullptr ? std::nullopt : std::optional(*first);
}

Table FieldsView(const Selection& selection) {
  const bool has_latency = selection.sum().latency > 0;
  Table table{{{"name", Type::kText},
               {"variable", Type::kText},
               {"share", Type::kShare},
               {"share_error", Type::kShare, false},
               {"data_share", Type::kShare, false},
               {"unfiltered_share", Type::kShare, false},
               {"offset", Type::kCount},
               {"bytes", Type::kCount},
               {"element_bytes", Type::kCount},
               {"line_used_share", Type::kShare},
               {"data", Type::kText},
               {"type", Type::kText, false},
               selection.AmountColumn(false),
               {"samples", Type::kCount, false},
               {"latency_per_event", Type::kNumber, has_latency},
               {"source", Type::kText, false}}};
  const std::vector<FieldCost> costs = FieldCosts(selection);
  for (const FieldCost& cost : costs) {
    const profile::Bucket& bucket = selection.catalog().buckets[cost.bucket];
    const profile::Field field = cost.field == nullptr ? profile::Field{} : *cost.field;
    const auto size = [](std::int64_t bytes) { return bytes > 0 ? Cell(bytes) : Cell(); };
    const auto weight = static_cast<double>(cost.tally.weight);
    const bool is_estimated = 2 * cost.tally.estimated_weight > cost.tally.weight;
    table.rows.push_back(
        {cost.field == nullptr ? "<unknown field>" : field.name, OrNull(bucket.variable),
         cost.share, has_latency ? selection.LatencyError(cost.share) : selection.Error(cost.share),
         cost.data_share, selection.Share(weight),
         cost.field == nullptr ? Cell() : Cell(field.offset), size(field.bytes),
         size(field.element_bytes), OrNull(cost.line_use), bucket.name, OrNull(field.type),
         selection.Amount(cost.tally.stall_weight), cost.tally.samples,
         has_latency && weight > 0 ? Cell(cost.tally.latency / weight) : Cell(),
         is_estimated ? "estimated" : selection.event().source});
  }
  table.notes = FieldNotes(costs);
  return table;
}

}  // namespace stallprof::analysis
