// The views of `stallprof report`. Each is one table, with its largest rows first.
#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "analysis/selection.h"
#include "analysis/table.h"

namespace stallprof::analysis {

struct TraceOptions {
  bool compensates = false;
  std::optional<std::size_t> most_rows;  // The caller will drop the others.
};

struct View {
  std::string_view name;
  Table (*make)(const Selection&);
  bool is_about_data = false;  // See Selection::ForData.
  // What text shows instead, whole, if it gives a table.
  std::optional<Table> (*make_listing)(const Selection&) = nullptr;
  // In place of `make`.
  Table (*make_from_trace)(const Selection&, const TraceOptions&) = nullptr;
  // What text shows above the table that it is given, if it has rows.
  Table (*make_overview)(const Table&) = nullptr;

  Table Make(const Selection& selection, const TraceOptions& options = {}) const {
    return make_from_trace == nullptr ? make(selection) : make_from_trace(selection, options);
  }
};

// The first is the default.
std::span<const View> Views();
const View& ViewNamed(std::string_view name);  // It must exist.

Table SummaryView(const Selection& selection);
Table FunctionsView(const Selection& selection);
Table LinesView(const Selection& selection);
Table TreeView(const Selection& selection);
Table CallersView(const Selection& selection);
Table DataView(const Selection& selection);
Table FieldsView(const Selection& selection);
Table LoopsView(const Selection& selection);
Table AccessesView(const Selection& selection);
Table HeapView(const Selection& selection);
Table GrowthView(const Selection& selection);
Table SharingView(const Selection& selection);
Table PlacementView(const Selection& selection);
Table ThreadsView(const Selection& selection);
Table MpiView(const Selection& selection);
Table MessagesView(const Selection& selection);
Table MatrixView(const Selection& selection);
Table ClassesView(const Selection& selection);
Table IoView(const Selection& selection);
Table IoSitesView(const Selection& selection);
Table BlockedView(const Selection& selection);
Table MetricsView(const Selection& selection);
Table RegionsView(const Selection& selection);
Table TimelineView(const Selection& selection);
Table OpenMpView(const Selection& selection);
Table OpenMpThreadsView(const Selection& selection);
Table SamplesView(const Selection& selection);

Table TraceView(const Selection& selection, const TraceOptions& options);
Table WaitsView(const Selection& selection, const TraceOptions& options);
Table WaitsByPattern(const Table& waits);
Table TopologyView(const Selection& selection, const TraceOptions& options);
Table TopologyGrid(const Table& topology);

// Keeps `count` rows: the first, or in a tree the heaviest with all that lies above them.
void KeepTop(Table& table, std::size_t count);

}  // namespace stallprof::analysis
