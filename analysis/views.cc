#include "analysis/views.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "analysis/advice/advice.h"
#include "analysis/annotated_source.h"
#include "analysis/areas/areas_view.h"
#include "analysis/call_counts.h"
#include "analysis/simulated_views.h"

namespace stallprof::analysis {

std::span<const View> Views() {
  static constexpr auto kViews = std::to_array<View>({
      {"summary", SummaryView},
      {"advice", AdviceView},
      {"functions", FunctionsView},
      {"lines", LinesView, false, AnnotatedSource},
      {"loops", LoopsView},
      {"accesses", AccessesView},
      {"tree", TreeView},
      {"callers", CallersView},
      {"data", DataView, true},
      {"fields", FieldsView, true},
      {"heap", HeapView},
      {"growth", GrowthView},
      {"sharing", SharingView},
      {"placement", PlacementView},
      {"threads", ThreadsView},
      {"mpi", MpiView},
      {"messages", MessagesView},
      {"matrix", MatrixView},
      {"classes", ClassesView},
      {"io", IoView},
      {"io-sites", IoSitesView},
      {"blocked", BlockedView},
      {"metrics", MetricsView},
      {"regions", RegionsView},
      {"areas", AreasView},
      {"calls", CallsView},
      {"timeline", TimelineView},
      {"openmp", OpenMpView},
      {"openmp-threads", OpenMpThreadsView},
      {"samples", SamplesView, true},
      {.name = "cache", .make = CacheView, .make_overview = CacheByLevel},
      {.name = "cache-functions", .make = CacheFunctionsView, .make_overview = CacheByLevel},
      {.name = "cache-data", .make = CacheDataView, .make_overview = CacheByLevel},
      {"what-if", WhatIfView},
      {"probes", ProbesView},
      {.name = "trace", .make_from_trace = TraceView},
      {.name = "waits", .make_from_trace = WaitsView, .make_overview = WaitsByPattern},
      {.name = "topology", .make_from_trace = TopologyView, .make_overview = TopologyGrid},
  });
  return kViews;
}

const View& ViewNamed(std::string_view name) {
  return *std::ranges::find(Views(), name, &View::name);
}

void KeepTop(Table& table, std::size_t count) {
  if (table.rows.size() <= count) return;
  std::vector<std::size_t> kept(table.rows.size());
  std::iota(kept.begin(), kept.end(), 0);
  // No row outweighs the one above it, and among equals the earlier wins, so no gap can open.
  if (table.IndexOf("depth")) {
    const std::optional<std::size_t> total = table.IndexOf("total");
    const std::size_t one = total ? *total : *table.IndexOf("before");
    const std::size_t other = total ? *total : *table.IndexOf("after");
    std::ranges::stable_sort(kept, std::greater(), [&](std::size_t row) {
      return std::max(NumberIn(table.rows[row][one]), NumberIn(table.rows[row][other]));
    });
  }
  kept.resize(count);
  std::ranges::sort(kept);
  std::vector<std::vector<Cell>> rows;
  rows.reserve(count);
  for (const std::size_t row : kept) rows.push_back(std::move(table.rows[row]));
  table.rows = std::move(rows);
}

}  // namespace stallprof::analysis
