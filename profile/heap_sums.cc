#include "profile/heap_sums.h"

#include <algorithm>

namespace stallprof::profile {
namespace {

void AddTotals(const HeapUse& use, HeapUse& sum) {
  sum.tracked += use.tracked;
  sum.allocations += use.allocations;
  sum.bytes += use.bytes;
  sum.leaked += use.leaked;
}

}  // namespace

HeapSums::HeapSums(const Catalog& catalog, std::vector<bool> is_chosen, std::int64_t from_ns,
                   std::int64_t until_ns)
    : catalog_(catalog),
      heaps_(catalog.usage_rows.heaps),
      is_chosen_(std::move(is_chosen)),
      is_highest_(heaps_.size()) {
  struct Highest {
    Id heap = kNoId;
    double mapped_bytes = 0;
  };
  std::map<std::int64_t, Highest> by_rank;
  for (Id id = 0; id < heaps_.size(); ++id) {
    const WholeHeap& heap = heaps_[id];
    if (!is_chosen_[id]) continue;
    span_ = {std::min(span_.first, static_cast<double>(heap.start_ns)),
             std::max(span_.second, static_cast<double>(heap.end_ns))};
    AddTotals(heap.use, (whole_ ? *whole_ : whole_.emplace()).use);
    Highest& highest = by_rank[RankOf(heap)];
    rank_has_several_ |= highest.heap != kNoId;
    if (highest.heap == kNoId || heap.use.peak.value > heaps_[highest.heap].use.peak.value) {
      highest.heap = id;
    }
    highest.mapped_bytes = std::max(highest.mapped_bytes, heap.mapped_bytes);
  }
  for (const auto& [rank, highest] : by_rank) {
    is_highest_[highest.heap] = true;
    whole_->use.peak += heaps_[highest.heap].use.peak;
    mapped_bytes_ += highest.mapped_bytes;
  }
  span_ = {std::max(span_.first, static_cast<double>(from_ns)),
           std::min(span_.second, static_cast<double>(until_ns))};
}

std::int64_t HeapSums::RankOf(const WholeHeap& heap) const {
  return catalog_.processes[heap.process].rank.value_or(0);
}

void HeapSums::AddCurve(const WholeHeap& heap, const Curve& own, Curve& sum) const {
  const double width = (span_.second - span_.first) / kCurveSlices;
  if (width <= 0) return;
  const auto start = static_cast<double>(heap.start_ns);
  const double own_width = (static_cast<double>(heap.end_ns) - start) / kCurveSlices;
  const auto own_from = [&](std::size_t j) { return start + own_width * static_cast<double>(j); };
  std::size_t first = 0;
  for (std::size_t i = 0; i < kCurveSlices; ++i) {
    const double from = span_.first + width * static_cast<double>(i);
    while (first < kCurveSlices && own_from(first) + own_width <= from) ++first;
    Estimate mean;  // Neighbouring slices hold the same blocks, so their errors add up.
    for (std::size_t j = first; j < kCurveSlices && own_from(j) < from + width; ++j) {
      const double overlap =
          std::min(from + width, own_from(j) + own_width) - std::max(from, own_from(j));
      if (overlap <= 0) continue;
      mean.value += own[j].value * overlap / width;
      mean.error += own[j].error * overlap / width;
    }
    sum[i] += mean;
  }
}

Curve HeapSums::WholeCurve() const {
  Curve sum;
  for (Id id = 0; id < heaps_.size(); ++id) {
    if (!is_chosen_[id]) continue;
    if (const auto own = DecodeCurve(heaps_[id].use.live)) AddCurve(heaps_[id], *own, sum);
  }
  return sum;
}

void HeapSums::Add(const HeapSite& row) {
  constexpr double kLeastLifeNs = 5e7;  // A shorter program does little else than set itself up.
  if (!is_chosen_[row.heap]) return;
  const WholeHeap& heap = heaps_[row.heap];
  Site& site = sites_[{row.bucket, row.is_mapping}];
  HeapTotal& total = site.total;
  total.bucket = row.bucket;
  total.path = row.path;
  total.is_mapping = row.is_mapping;
  total.late_samples += row.late_samples;
  AddTotals(row.use, total.use);
  if (is_highest_[row.heap]) total.at_peak += row.at_peak;
  if (row.grows) {
    total.growing += row.use.leaked;
    const double life_ns = static_cast<double>(heap.end_ns) - static_cast<double>(heap.start_ns);
    if (life_ns >= kLeastLifeNs) total.bytes_per_second += 1e9 * row.use.leaked.value / life_ns;
  }
  if (std::exchange(site.rank, RankOf(heap)) != RankOf(heap)) {
    total.use.peak += std::exchange(site.rank_peak, {});
  }
  if (row.use.peak.value > site.rank_peak.value) site.rank_peak = row.use.peak;
  if (const std::optional<Curve> own = DecodeCurve(row.use.live)) {
    AddCurve(heap, *own, site.curve ? *site.curve : site.curve.emplace());
  }
}

std::vector<HeapTotal> HeapSums::Sites() const {
  std::vector<HeapTotal> totals;
  for (const auto& [key, site] : sites_) {
    HeapUse& use = totals.emplace_back(site.total).use;
    use.peak += site.rank_peak;
    if (site.curve) use.live = EncodeCurve(*site.curve);
  }
  return totals;
}

}  // namespace stallprof::profile
