#include "analysis/diff/runs.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "analysis/counts.h"
#include "analysis/diff/aligned_rows.h"
#include "analysis/diff/scaling.h"
#include "analysis/views.h"

namespace stallprof::analysis {
namespace {

using Type = Column::Type;

// The words of its command that some other run lacks in that place, each with its option.
std::string Configuration(const ComparedRun& run, const std::vector<ComparedRun>& runs) {
  const std::vector<std::string>& words = run.profile.catalog().run.command;
  const auto differs = [&](std::size_t i) {
    return i < words.size() && std::ranges::any_of(runs, [&](const ComparedRun& other) {
             const std::vector<std::string>& others = other.profile.catalog().run.command;
             return i >= others.size() || others[i] != words[i];
           });
  };
  std::vector<std::string> own;
  for (std::size_t i = 0; i < words.size(); ++i) {
    if (differs(i) || (words[i].starts_with('-') && differs(i + 1))) own.push_back(words[i]);
  }
  return fmt::format("{}", fmt::join(own, " "));
}

Table RunsTable(const std::vector<ComparedRun>& runs, const std::vector<Selection>& selections) {
  Table table{{{"name", Type::kText},
               {"configuration", Type::kText},
               {"ranks", Type::kCount},
               {"workers", Type::kCount},
               {"repeats", Type::kCount},
               {"wall_seconds", Type::kSeconds},
               {"speedup", Type::kNumber},
               {"efficiency", Type::kShare, false}}};
  const double first_wall = Seconds(runs[0].profile.catalog().run.wall_ns);
  const auto first_workers = static_cast<double>(WorkersOf(selections[0]));
  for (std::size_t i = 0; i < runs.size(); ++i) {
    const profile::Run& run = runs[i].profile.catalog().run;
    const std::int64_t workers = WorkersOf(selections[i]);
    table.columns[*table.IndexOf("efficiency")].in_text |=
        static_cast<double>(workers) != first_workers;
    const double speedup = first_wall / Seconds(run.wall_ns);
    std::vector<Cell>& row = table.rows.emplace_back(std::vector<Cell>{
        runs[i].name, OrNull(Configuration(runs[i], runs)),
        run.ranks > 0 ? Cell(run.ranks) : Cell(), workers,
        runs[i].repeats.empty() ? Cell() : Cell(std::int64_t{std::ssize(runs[i].repeats)}),
        Seconds(run.wall_ns), speedup, speedup * first_workers / static_cast<double>(workers)});
    const Table parts = ScalingView(selections[i]);
    for (const std::vector<Cell>& part : parts.rows) {
      const std::string key = parts.Get<std::string>(part, "name") + "_seconds";
      if (!table.IndexOf(key)) table.columns.push_back({key, Type::kSeconds});
      row.push_back(parts.At(part, "seconds"));
    }
    for (const std::string& note : parts.notes) AddOnce(note, table.notes);
  }
  for (std::vector<Cell>& row : table.rows) row.resize(table.columns.size());
  table.notes.emplace_back(
      "Speedup and efficiency are against the first run, as if all solved the same problem. The "
      "parts of the time are sums over workers: the threads that took part in MPI or OpenMP.");
  return table;
}

Table FunctionsByRun(const std::vector<ComparedRun>& runs,
                     const std::vector<Selection>& selections) {
  Table table{{{"name", Type::kText}}};
  AlignedRows rows(ComparedViewNamed("functions"), runs.back().profile.catalog());
  for (std::size_t i = 0; i < runs.size(); ++i) {
    table.columns.push_back({runs[i].name, selections[i].AmountColumn(true).type});
    rows.AddRun({selections[i]}, {FunctionsView(selections[i])}, 1);
  }
  for (const AlignedRows::Row& row : rows.rows()) {
    std::vector<Cell>& cells = table.rows.emplace_back(std::vector<Cell>{row.name.shown});
    for (const Series& series : row.runs)
      cells.emplace_back(series.values.empty() ? 0 : series.Mean());
  }
  const auto largest = [](const std::vector<Cell>& row) {
    return std::get<double>(*std::max_element(row.begin() + 1, row.end()));
  };
  std::erase_if(table.rows, [&largest](const auto& row) { return largest(row) == 0; });
  std::ranges::stable_sort(table.rows, std::greater(), largest);
  return table;
}

}  // namespace

absl::StatusOr<RunTables> TabulateRuns(const std::vector<ComparedRun>& runs, const Filter& filter) {
  std::vector<const ComparedRun*> all;
  all.reserve(runs.size());
  for (const ComparedRun& run : runs) all.push_back(&run);
  const absl::StatusOr<std::vector<Selection>> selections = SelectAlike(all, filter, false);
  if (!selections.ok()) return selections.status();
  RunTables tables{RunsTable(runs, *selections), FunctionsByRun(runs, *selections)};
  for (const Selection& selection : *selections) {
    if (!selection.status().ok()) return selection.status();
  }
  return tables;
}

}  // namespace stallprof::analysis
