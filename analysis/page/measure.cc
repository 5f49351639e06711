#include "analysis/page/measure.h"

#include <algorithm>

namespace stallprof::analysis {

void Measure::Add(std::array<profile::Id, 3> node_bucket_field, Entry entry) {
  if (entry.weight <= 0) return;
  entry.spot = spot_ids_.try_emplace(node_bucket_field, spots_.size()).first->second;
  const auto [node, bucket, field] = node_bucket_field;
  if (entry.spot == spots_.size()) spots_.push_back({node, bucket, field});
  spots_[entry.spot].weight += entry.weight;
  spots_[entry.spot].charge +=
      static_cast<double>(entry.weight) * static_cast<double>(entry.factor);
  entries_.push_back(entry);
  ++added_;
  constexpr std::size_t kSlack = 4;
  if (entries_.size() > kSlack * most_) Thin();
}

// Neighbours in a lane are joined until they weigh a step. One of them, drawn by weight, stands for
// all, so each lane keeps its sum and no spot is favoured.
void Measure::Thin() {
  std::ranges::stable_sort(entries_, {},
                           [](const Entry& e) { return std::pair(e.lane, e.time_ns); });
  if (entries_.size() <= most_) return;
  double whole = 0;
  for (const Entry& entry : entries_) whole += static_cast<double>(entry.weight);
  const double step = whole / static_cast<double>(most_);
  std::vector<Entry> kept;
  for (const Entry& entry : entries_) {
    if (kept.empty() || kept.back().lane != entry.lane ||
        static_cast<double>(std::max(kept.back().weight, entry.weight)) >= step) {
      kept.push_back(entry);
      continue;
    }
    const std::int64_t weight = kept.back().weight + entry.weight;
    if (std::uniform_int_distribution<std::int64_t>(1, weight)(random_) <= entry.weight) {
      kept.back() = entry;
    }
    kept.back().weight = weight;
  }
  entries_ = std::move(kept);
}

void Measure::Finish(const std::vector<profile::Id>& node_ids) {
  Thin();
  for (Spot& spot : spots_) spot.node = node_ids[spot.node];
}

}  // namespace stallprof::analysis
