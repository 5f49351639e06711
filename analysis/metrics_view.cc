#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "analysis/metrics.h"
#include "analysis/views.h"

namespace stallprof::analysis {
namespace {

using Type = Column::Type;

// Reasons in the order of their first use, each with its metrics.
using Reasons = std::vector<std::pair<std::string, std::vector<std::string>>>;

void AddReason(Reasons& reasons, const std::string& reason, const std::string& metric) {
  auto known = std::ranges::find(reasons, reason, &Reasons::value_type::first);
  if (known == reasons.end()) known = reasons.insert(known, {reason, {}});
  known->second.push_back(metric);
}

std::optional<std::string> CoverageNote(const Counts& counts) {
  const double noticeable = counts.are_exact ? 0.8 : 0.98;
  if (counts.counters.empty() || !counts.cpu_seconds) return std::nullopt;
  const double cpu_seconds = *counts.cpu_seconds - counts.paused.cpu_seconds;
  const double covered =
      std::ranges::max(counts.counters, {}, &Counts::Counter::enabled_ns).enabled_ns / 1e9;
  if (covered >= noticeable * cpu_seconds) return std::nullopt;
  return fmt::format(
      "The counters were read over {:.0f}% of the CPU time: {}.", 100 * covered / cpu_seconds,
      counts.are_exact ? "they leave out the profiler's own, and visits that did not end"
                       : "a thread's counts end at its last sample");
}

}  // namespace

Table MetricsView(const Selection& selection) {
  const Metrics metrics(selection.profile());
  const Counts counts = CountsOf(selection);
  Table table{{{"name", Type::kText},
               {"value", Type::kNumber, true, "unavailable"},
               {"unit", Type::kText},
               {"source", Type::kText},
               {"multiplexed", Type::kFlag, false},
               {"reason", Type::kText, false}}};
  Reasons unavailable;
  Reasons estimated;
  for (const Metrics::Metric& metric : metrics.all()) {
    Figure figure = metrics.Evaluate(metric, counts);
    if (!figure.value && metric.formula && selection.has_data_filter()) {
      figure.reason = "counters are not kept by data structure";
    }
    table.rows.push_back({metric.name, OrNull(figure.value), OrNull(metric.unit),
                          OrNull(figure.source), figure.multiplexed, OrNull(figure.reason)});
    if (metric.name == "mflips" && !metric.formula) table.notes.emplace_back(kMflipsBySimulation);
    if (!figure.reason.empty())
      AddReason(figure.value ? estimated : unavailable, figure.reason, metric.name);
  }
  std::stable_partition(table.rows.begin(), table.rows.end(), [](const std::vector<Cell>& row) {
    return std::holds_alternative<double>(row[1]);
  });
  for (const auto& [reason, names] : estimated) {
    table.notes.push_back(fmt::format("Estimated ({}): {}.", fmt::join(names, ", "), reason));
  }
  for (const auto& [reason, names] : unavailable) {
    const bool is_the_machine = reason == selection.catalog().run.why_uncounted;
    table.notes.push_back(
        is_the_machine
            ? fmt::format("Metrics that need counters are unavailable: {}. See `stallprof doctor`.",
                          reason)
            : fmt::format("Unavailable ({}): {}.", fmt::join(names, ", "), reason));
  }
  if (const std::optional<std::string> note = CoverageNote(counts)) table.notes.push_back(*note);
  table.notes.insert(table.notes.end(), metrics.notes().begin(), metrics.notes().end());
  return table;
}

}  // namespace stallprof::analysis
