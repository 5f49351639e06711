#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <iostream>

#include "analysis/summary.h"
#include "analysis/views.h"
#include "cli/commands.h"
#include "cli/console.h"

namespace stallprof::cli {
namespace {

constexpr std::size_t kTextRows = 40;

analysis::Table MakeTable(const ReportOptions& options, const analysis::View& view,
                          const analysis::Selection& selection) {
  if (view.make_from_trace == nullptr) return view.make(selection);
  const bool is_cut = !options.top && options.format == "text";
  return view.make_from_trace(selection, {options.compensates, is_cut ? kTextRows : options.top});
}

void Print(const ReportOptions& options, const analysis::View& view,
           const analysis::Selection& selection, const std::string& name) {
  const report::Terminal terminal = TerminalOf(STDOUT_FILENO);
  const bool is_text = options.format == "text";
  if (is_text && options.view == "summary") {
    return report::WriteFirstScreen(selection, name, terminal, std::cout);
  }
  const std::optional<analysis::Table> listing =
      is_text && !options.top && view.make_listing != nullptr ? view.make_listing(selection)
                                                              : std::nullopt;
  analysis::Table table = listing ? *listing : MakeTable(options, view, selection);
  if (!selection.status().ok()) return;
  if (is_text && view.make_overview != nullptr && !table.rows.empty()) {
    report::WriteText(view.make_overview(table), terminal, std::cout);
    std::cout << '\n';
  }
  const std::size_t all_rows = table.rows.size();
  analysis::KeepTop(table, options.top.value_or(is_text && !listing ? kTextRows : all_rows));
  const std::vector<std::string> general = analysis::GeneralNotes(selection);
  table.notes.insert(table.notes.begin(), general.begin(), general.end());

  if (options.format == "json") return report::WriteJson(options.view, table, selection, std::cout);
  if (!is_text) {
    report::WriteCsv(table, std::cout);
    return report::WriteNotes(selection.catalog().notes, TerminalOf(STDERR_FILENO), std::cerr);
  }
  if (all_rows != 0 || table.notes.empty()) report::WriteText(table, terminal, std::cout);
  if (table.rows.size() < all_rows) {
    std::cout << fmt::format(" ({} of {} rows; --top N shows more)\n", table.rows.size(), all_rows);
  }
  report::WriteNotes(table.notes, terminal, std::cout);
}

}  // namespace

int Report(const ReportOptions& options) {
  const analysis::View& view =
      *std::ranges::find(analysis::Views(), options.view, &analysis::View::name);
  if (options.compensates && view.make_from_trace == nullptr) {
    PrintError(absl::InvalidArgumentError(fmt::format(
        "the view {} does not read the trace, so --compensate does not apply.\nAdd --view waits "
        "or --view trace.",
        view.name)));
    return kWrongUsage;
  }
  return WithSelection(
      options.selection, [&](const analysis::Selection& chosen, const std::string& name) {
        const analysis::Selection selection = view.is_about_data ? chosen.ForData() : chosen;
        Print(options, view, selection, name);
        if (selection.status().ok()) return FinishOutput(std::cout, "standard output");
        return Fail(selection.status());
      });
}

}  // namespace stallprof::cli
