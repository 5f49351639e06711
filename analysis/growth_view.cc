#include <algorithm>

#include "analysis/heap_figures.h"
#include "analysis/views.h"

namespace stallprof::analysis {
namespace {

using Type = Column::Type;

constexpr std::size_t kMostSites = 16;

}  // namespace

Table GrowthView(const Selection& selection) {
  Table table{{{"name", Type::kText},
               {"time", Type::kSeconds},
               {"live_bytes", Type::kBytes},
               {"live_bytes_error", Type::kBytes, false},
               {"variable", Type::kText},
               {"file", Type::kFile},
               {"line", Type::kCount, false},
               {"site", Type::kText, false}}};
  const HeapFigures figures(selection);
  table.notes = figures.Notes();
  if (!figures.whole()) return table;
  const double from_ns = figures.span().first;
  const double width_ns = (figures.span().second - from_ns) / profile::kCurveSlices;
  if (width_ns <= 0) {
    table.notes.emplace_back("No process was alive between --from and --until.");
    return table;
  }
  const auto add = [&](const profile::Bucket& bucket, const profile::Curve& curve) {
    for (std::size_t i = 0; i < curve.size(); ++i) {
      table.rows.push_back(
          {bucket.name, (from_ns + width_ns * (static_cast<double>(i) + 0.5)) / 1e9,
           WholeNumber(curve[i].value), WholeNumber(curve[i].error), OrNull(bucket.variable),
           selection.FileCell(bucket.file), Selection::LineCell(bucket.line), OrNull(bucket.site)});
    }
  };
  if (!selection.has_data_filter() && selection.functions().empty()) {
    add({.name = "<whole heap>"}, figures.WholeCurve());
  }
  std::size_t sites = 0;
  for (const SiteFigures& site : figures.sites()) {
    const std::optional<profile::Curve> curve = HeapFigures::CurveOf(site);
    if (!curve || site.bucket == profile::kNoId) continue;
    add(selection.catalog().buckets[site.bucket], *curve);
    if (++sites == kMostSites) break;
  }
  table.notes.emplace_back(
      "Each point is an estimate of the mean around its time, so a brief peak is flattened. Only "
      "the largest sites have a curve; --view heap draws them, and --data NAME lists one.");
  return table;
}

}  // namespace stallprof::analysis
