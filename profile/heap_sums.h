// Adds up the heaps of some processes: all of them for the profile's `heap_totals`, and a
// selection's for a view.
#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "profile/heap_curve.h"
#include "profile/model.h"

namespace stallprof::profile {

class HeapSums {
 public:
  // `is_chosen` is by heap. Curves cover those processes' lives between the two times.
  HeapSums(const Catalog& catalog, std::vector<bool> is_chosen,
           std::int64_t from_ns = std::numeric_limits<std::int64_t>::min(),
           std::int64_t until_ns = std::numeric_limits<std::int64_t>::max());

  // Of all blocks, without a curve. Nothing if no heap is chosen.
  const std::optional<HeapTotal>& whole() const { return whole_; }
  Curve WholeCurve() const;
  std::pair<double, double> span() const { return span_; }  // In nanoseconds.
  double mapped_bytes() const { return mapped_bytes_; }
  bool rank_has_several() const { return rank_has_several_; }

  // The rows of one site must come in the order of their heaps.
  void Add(const HeapSite& row);
  std::vector<HeapTotal> Sites() const;  // By bucket.

 private:
  struct Site {
    HeapTotal total;  // Its peak lacks the last rank's.
    std::int64_t rank = 0;
    Estimate rank_peak;
    std::optional<Curve> curve;
  };

  std::int64_t RankOf(const WholeHeap& heap) const;
  void AddCurve(const WholeHeap& heap, const Curve& own, Curve& sum) const;

  const Catalog& catalog_;
  const std::vector<WholeHeap>& heaps_;
  std::vector<bool> is_chosen_;
  std::vector<bool> is_highest_;  // Among those of its rank.
  std::optional<HeapTotal> whole_;
  std::pair<double, double> span_{std::numeric_limits<double>::max(), 0};
  double mapped_bytes_ = 0;
  bool rank_has_several_ = false;
  std::map<std::pair<Id, bool>, Site> sites_;
};

}  // namespace stallprof::profile
