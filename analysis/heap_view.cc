#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "analysis/heap_figures.h"
#include "analysis/views.h"

namespace stallprof::analysis {
namespace {

using Type = Column::Type;

std::string Sparkline(const profile::Curve& curve) {
  constexpr std::array kBars = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  std::array<double, 8> parts{};
  for (std::size_t i = 0; i < curve.size(); ++i) {
    parts[i * parts.size() / curve.size()] += curve[i].value;
  }
  const double highest = *std::ranges::max_element(parts);
  std::string line;
  for (std::size_t i = 0; i < parts.size() && highest >= 1 && highest < 1e30; ++i) {
    line += kBars[std::lround(parts[i] / highest * (kBars.size() - 1))];
  }
  return line;
}

const char* Trend(const SiteFigures& site) {
  if (site.Grows()) return "grows";
  return site.use.leaked.value > site.use.peak.value / 100 ? "kept" : "freed";
}

std::string Size(double bytes) {
  const double scaled = bytes / (bytes < 1e6 ? 1e3 : 1e6);
  return fmt::format("{:.{}f} {}", scaled, scaled < 100 ? 1 : 0, bytes < 1e6 ? "kB" : "MB");
}

std::string Size(const Estimate& bytes) {
  return Size(bytes.value) + (bytes.error <= bytes.value / 200 ? "" : " ± " + Size(bytes.error));
}

void AddNotes(const Selection& selection, const HeapFigures& figures, Table& table) {
  table.notes.push_back(fmt::format(
      "The whole heap peaked at {}, and {} was never freed.{}", Size(figures.whole()->use.peak),
      Size(figures.whole()->use.leaked),
      figures.mapped_bytes() == 0
          ? ""
          : fmt::format(" Beside it, the program's own mappings peaked at {} of addresses.",
                        Size(figures.mapped_bytes()))));
  table.notes.emplace_back(
      "Leaked means not freed by the end: a site that `grows` rose steadily, and one "
      "that is `kept` did not. --view growth has the curves.");
  if (figures.unseen_bytes() >= 500) {
    table.notes.push_back(fmt::format(
        "Figures are estimates from {} tracked blocks. A site that leaked less than {} may be "
        "missing.",
        figures.whole()->use.tracked, Size(figures.unseen_bytes())));
  }
  if (selection.has_time_filter()) {
    table.notes.emplace_back("--from and --until apply only to `live`, and to --view growth.");
  }
}

}  // namespace

Table HeapView(const Selection& selection) {
  Table table{{{"name", Type::kText}, {"trend", Type::kText}, {"live", Type::kText}}};
  const auto add_estimate = [&table](const std::string& key, Type type, bool in_text) {
    table.columns.push_back({key, type, in_text});
    table.columns.push_back({key + "_error", type, false});
  };
  add_estimate("leaked_bytes", Type::kBytes, true);
  add_estimate("peak_bytes", Type::kBytes, true);
  add_estimate("allocations", Type::kCount, true);
  add_estimate("bytes", Type::kBytes, false);
  add_estimate("at_peak_bytes", Type::kBytes, false);
  add_estimate("peak_heap_bytes", Type::kBytes, false);
  table.columns.insert(table.columns.end(), {{"variable", Type::kText},
                                             {"file", Type::kFile},
                                             {"line", Type::kCount, false},
                                             {"site", Type::kText, false},
                                             {"kind", Type::kText, false},
                                             {"tracked", Type::kCount, false},
                                             {"source", Type::kText, false}});
  const HeapFigures figures(selection);
  const profile::Bucket unnamed;
  for (const SiteFigures& site : figures.sites()) {
    const bool is_sum = site.bucket == profile::kNoId;
    const profile::Bucket& bucket = is_sum ? unnamed : selection.catalog().buckets[site.bucket];
    const std::optional<profile::Curve> curve = HeapFigures::CurveOf(site);
    std::vector<Cell>& row = table.rows.emplace_back();
    row = {figures.NameOf(site), is_sum ? Cell() : Cell(Trend(site)),
           OrNull(curve ? Sparkline(*curve) : "")};
    const auto add = [&row](const Estimate& estimate, bool is_known = true) {
      row.push_back(is_known ? WholeNumber(estimate.value) : Cell());
      row.push_back(is_known ? WholeNumber(estimate.error) : Cell());
    };
    add(site.use.leaked);
    add(site.use.peak, !is_sum);
    add(site.use.allocations);
    add(site.use.bytes);
    add(site.at_peak, !site.is_mapping);
    add(figures.whole()->use.peak);
    row.insert(row.end(), {OrNull(bucket.variable), selection.FileCell(bucket.file),
                           Selection::LineCell(bucket.line), OrNull(bucket.site),
                           site.is_mapping ? "mapping" : "heap", site.use.tracked,
                           site.use.bytes.error < 0.5 ? "counted" : "estimated"});
  }
  table.notes = figures.Notes();
  if (figures.whole()) AddNotes(selection, figures, table);
  return table;
}

}  // namespace stallprof::analysis
