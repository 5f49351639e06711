#include "report/simulated_screen.h"

#include <fmt/format.h>

#include "analysis/simulated_views.h"
#include "report/units.h"

namespace stallprof::report {

std::string ExactLine(const analysis::Selection& selection) {
  if (!analysis::SimulatedCount(selection, "instructions")) return {};
  const auto count = [&selection](const char* event) {
    return FormatCount(analysis::SimulatedCount(selection, event).value_or(0));
  };
  return fmt::format("simulated  {} instructions, {} FP operations, {} loads, {} stores",
                     count("instructions"), count("flips"), count("loads"), count("stores"));
}

void WriteSimulatedTables(const analysis::Selection& selection, const Terminal& terminal,
                          std::ostream& out) {
  if (!analysis::SimulatedCount(selection, "instructions")) return;
  for (const analysis::Table& table :
       {analysis::CacheByLevel(analysis::CacheDataView(selection)), analysis::WhatIfView(selection),
        analysis::ProbesView(selection)}) {
    if (!table.rows.empty()) WriteText(table, terminal, out << '\n');
  }
}

}  // namespace stallprof::report
