#include <fmt/format.h>
#include <unistd.h>

#include <iostream>
#include <sstream>

#include "analysis/summary.h"
#include "analysis/views.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "os/environment.h"

namespace stallprof::cli {
namespace {

void Print(const ReportOptions& options, const analysis::View& view,
           const analysis::Selection& selection, const std::string& name) {
  const report::Terminal terminal = TerminalOf(STDOUT_FILENO);
  const bool is_text = options.table.format == "text";
  if (is_text && options.view == "summary") {
    return report::WriteFirstScreen(selection, name, terminal, std::cout);
  }
  const std::optional<analysis::Table> listing =
      is_text && !options.table.top && view.make_listing != nullptr ? view.make_listing(selection)
                                                                    : std::nullopt;
  const std::optional<std::size_t> most_rows = listing ? std::nullopt : options.table.MostRows();
  analysis::Table table =
      listing ? *listing : view.Make(selection, {options.compensates, most_rows});
  if (!selection.status().ok()) return;
  if (is_text && view.make_overview != nullptr && !table.rows.empty()) {
    report::WriteText(view.make_overview(table), terminal, std::cout);
    std::cout << '\n';
  }
  const std::size_t all_rows = table.rows.size();
  analysis::KeepTop(table, most_rows.value_or(all_rows));
  const std::vector<std::string> general = analysis::GeneralNotes(selection);
  table.notes.insert(table.notes.begin(), general.begin(), general.end());

  if (options.table.format == "json") {
    if (!options.follows) return report::WriteJson(options.view, table, selection, std::cout);
    std::ostringstream document;
    report::WriteJson(options.view, table, selection, document);
    std::string line = document.str();
    std::erase(line, '\n');
    std::cout << line << '\n';
    return;
  }
  is_text ? PrintTable(table, all_rows) : PrintCsv(table);
}

}  // namespace

int Report(const ReportOptions& options) {
  const analysis::View& view = analysis::ViewNamed(options.view);
  if (options.compensates && view.make_from_trace == nullptr) {
    PrintMessage(absl::InvalidArgumentError(fmt::format(
        "the view {} does not read the trace, so --compensate does not apply.\nAdd --view waits "
        "or --view trace.",
        view.name)));
    return kWrongUsage;
  }
  const bool redraws = options.table.format == "text" && isatty(STDOUT_FILENO) != 0 &&
                       os::Variable("TERM") != "dumb";
  bool is_first = true;
  return (options.follows ? FollowSelection : WithSelection)(
      options.selection, [&](const analysis::Selection& chosen, const std::string& name) {
        const analysis::Selection selection = view.is_about_data ? chosen.ForData() : chosen;
        if (options.follows && redraws) {
          std::cout << "\x1b[H\x1b[2J";
        } else if (!std::exchange(is_first, false) && options.table.format != "json") {
          std::cout << '\n';
        }
        Print(options, view, selection, name);
        if (selection.status().ok()) return FinishOutput(std::cout, "standard output");
        return Fail(selection.status());
      });
}

}  // namespace stallprof::cli
