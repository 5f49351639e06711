#include "analysis/diff/runs.h"
#include "analysis/diff/scaling.h"
#include "report/diff_text.h"
#include "report/page/page.h"
#include "report/page/page_data.h"

namespace stallprof::report {

absl::StatusOr<std::string> ComparisonPage(const std::vector<analysis::ComparedRun>& runs,
                                           const analysis::Filter& filter) {
  constexpr std::size_t kMostTreeRows = 50'000;
  absl::StatusOr<analysis::RunTables> tables = analysis::TabulateRuns(runs, filter);
  if (!tables.ok()) return tables.status();
  Json names = Json::array();
  for (const analysis::ComparedRun& run : runs) names.push_back(run.name);
  Json data = {{"kind", "comparison"},
               {"names", names},
               {"runs", TableJson(std::move(tables->runs))},
               {"functions", TableJson(std::move(tables->functions), 200)},
               {"differences", Json::object()}};
  if (runs.size() > 2) return PageWith(data);
  for (const std::string_view view : std::initializer_list<std::string_view>{
           "functions", "tree", analysis::kScalingView, "lines", "loops", "data", "fields", "heap",
           "regions", "metrics", "threads", "mpi", "waits", "openmp", "io", "blocked"}) {
    absl::StatusOr<analysis::Difference> difference =
        analysis::Compare(runs[0], runs[1], {view, filter});
    if (!difference.ok()) return difference.status();
    if (difference->table.rows.empty() && view != "functions" && view != "tree") continue;
    const std::vector<std::string> lines = DiffLines(runs[0], runs[1], *difference);
    data["differences"][std::string(view)] = {
        {"lines", lines},
        {"table", view == "tree" ? TableJson(std::move(difference->table), kMostTreeRows)
                                 : TableJson(std::move(difference->table))}};
  }
  return PageWith(data);
}

}  // namespace stallprof::report
