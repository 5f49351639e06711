#include "analysis/diff/diff.h"

#include <absl/strings/numbers.h>
#include <absl/strings/strip.h>
#include <fmt/format.h>
#include <unistd.h>

#include <cmath>
#include <iostream>

#include "analysis/diff/scaling.h"
#include "analysis/views.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "report/diff_text.h"
#include "report/units.h"

namespace stallprof::cli {
namespace {

using Runs = std::vector<analysis::ComparedRun>;

absl::StatusOr<std::optional<double>> ParseLimit(const DiffOptions& options) {
  if (!options.fail_above) return std::nullopt;
  double percent = 0;
  if (!absl::SimpleAtod(absl::StripSuffix(*options.fail_above, "%"), &percent) ||
      !std::isfinite(percent) || percent < 0) {
    return absl::InvalidArgumentError(
        fmt::format("--fail-above {} is not a percentage.\nGive the growth to allow, such as 10.",
                    *options.fail_above));
  }
  if (options.view == "metrics") {
    return absl::InvalidArgumentError(
        "a metric that grows need not be worse, so --fail-above does not apply.\nUse it with a "
        "view of times or events, such as functions or regions.");
  }
  return percent / 100;
}

void PrintDiffText(const DiffOptions& options, const Runs& runs, const analysis::Filter& filter,
                   const analysis::Difference& difference, std::size_t all_rows) {
  const report::Terminal terminal = TerminalOf(STDOUT_FILENO);
  for (const std::string& line : report::DiffLines(runs[0], runs[1], difference)) {
    std::cout << report::Wrap(report::Printable(line), terminal.width, 8);
  }
  std::cout << '\n';
  if (options.view == "functions" && analysis::DifferInSize(runs[0].profile, runs[1].profile)) {
    absl::StatusOr<analysis::Difference> scaling =
        analysis::Compare(runs[0], runs[1], {analysis::kScalingView, filter, options.is_per_rank});
    if (scaling.ok() && !scaling->table.rows.empty()) {
      scaling->table.columns[0].key = "time of all threads";
      PrintTable(scaling->table, scaling->table.rows.size());
      std::cout << '\n';
    }
  }
  PrintTable(difference.table, all_rows);
}

}  // namespace

int Diff(const DiffOptions& options) {
  const absl::StatusOr<std::optional<double>> limit = ParseLimit(options);
  if (!limit.ok()) return Fail(limit.status(), kWrongUsage);
  const auto use = [&](const Runs& runs, const analysis::Filter& filter) {
    absl::StatusOr<analysis::Difference> difference =
        analysis::Compare(runs[0], runs[1], {options.view, filter, options.is_per_rank});
    if (!difference.ok()) return Fail(difference.status());
    const std::optional<analysis::Change> regression =
        *limit ? analysis::WorstRegression(*difference, **limit) : std::nullopt;
    const std::size_t all_rows = difference->table.rows.size();
    analysis::KeepTop(difference->table, options.table.MostRows().value_or(all_rows));
    if (options.table.format == "json") {
      report::WriteDiffJson(options.view, *difference, runs[0].profile, runs[1].profile, std::cout);
    } else if (options.table.format == "csv") {
      PrintCsv(difference->table);
    } else {
      PrintDiffText(options, runs, filter, *difference, all_rows);
    }
    const int exit_code = FinishOutput(std::cout, "standard output");
    if (exit_code != 0 || !regression) return exit_code;
    PrintMessage(fmt::format("{} grew {}, which is past --fail-above {}.", regression->name,
                             report::ChangeText(*regression, difference->unit),
                             *options.fail_above));
    return kRegression;
  };
  return WithRuns({options.before, options.after}, options.selection, use);
}

}  // namespace stallprof::cli
