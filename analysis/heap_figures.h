// The heap of the selection's processes, by allocation site.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "analysis/selection.h"
#include "profile/heap_sums.h"

namespace stallprof::analysis {

using profile::Estimate;

using SiteFigures = profile::HeapTotal;

class HeapFigures {
 public:
  explicit HeapFigures(const Selection& selection);

  // Those that grow, then those that left a noticeable amount unfreed, then the rest by peak.
  const std::vector<SiteFigures>& sites() const { return sites_; }
  // Of all blocks, whatever --data and --function say. Nothing if no heap was tracked.
  const std::optional<SiteFigures>& whole() const { return sums_.whole(); }
  double mapped_bytes() const { return sums_.mapped_bytes(); }
  double unseen_bytes() const { return unseen_bytes_; }
  bool lacks_records() const { return lacks_records_; }

  // The processes' lives within --from and --until, in nanoseconds.
  std::pair<double, double> span() const { return sums_.span(); }
  // Over the span, and added up over processes. Nothing for a site too small to have one.
  static std::optional<profile::Curve> CurveOf(const SiteFigures& site) {
    return profile::DecodeCurve(site.use.live);
  }
  profile::Curve WholeCurve() const { return sums_.WholeCurve(); }

  std::string NameOf(const SiteFigures& site) const;
  // On what is missing, and on the filters that mean less for a heap than for samples.
  std::vector<std::string> Notes() const;

 private:
  std::vector<bool> ChooseHeaps();
  void AddSites();

  const Selection& selection_;
  double unseen_bytes_ = 0;
  bool lacks_records_ = false;
  bool splits_process_ = false;
  bool has_all_heaps_ = true;
  profile::Id first_heap_ = profile::kNoId;
  profile::Id last_heap_ = 0;
  profile::HeapSums sums_;  // After those above, which are set as it is made.
  std::vector<SiteFigures> sites_;
};

// The whole heap's peak, which is less than the sum of the sites' peaks.
std::optional<Estimate> PeakHeapBytes(const Selection& selection);

struct LeakFinding {
  profile::Id bucket;
  Estimate leaked_bytes;
  double bytes_per_second;
};

// The site that grows steadily and is never freed, if it is large and sure enough to put before a
// user who did not ask about the heap.
std::optional<LeakFinding> FindLikelyLeak(const Selection& selection);

// Rounded, and within range whatever a profile holds.
Cell WholeNumber(double number);

}  // namespace stallprof::analysis
