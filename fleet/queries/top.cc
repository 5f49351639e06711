#include <algorithm>

#include "analysis/selection.h"
#include "fleet/queries/queries.h"
#include "fleet/queries/stack_sums.h"

namespace stallprof::fleet {
namespace {

struct Ranking {
  std::vector<std::pair<Row, std::int64_t>> rows;  // A name, for functions a module, and a time.
  std::size_t all_rows = 0;
  double whole_us = 0;
  double samples = 0;

  void Add(const std::map<Row, std::int64_t>& by_name) {
    rows.assign(by_name.begin(), by_name.end());
    std::ranges::stable_sort(rows, std::greater(), [](const auto& row) { return row.second; });
    all_rows = std::max(all_rows, rows.size());
  }
};

// Only stacks can tell what lies under a function, and they are many more than the other sums.
absl::StatusOr<Ranking> RankByStacks(const Scope& scope, const std::string& by) {
  const absl::StatusOr<StackSums> sums =
      StackSums::Of(scope, by == "function" ? std::vector<std::string>() : std::vector{by});
  if (!sums.ok()) return sums.status();
  Ranking ranking;
  std::map<Row, std::int64_t> by_name;
  for (const auto& [keys, group] : sums->groups) {
    for (const auto& [stack, us] : group.by_stack) {
      by_name[keys.empty() ? sums->functions.at(sums->stacks.at(stack).back()) : keys] += us;
      ranking.whole_us += static_cast<double>(us);
      ranking.samples += static_cast<double>(us) / group.sample_us;
    }
  }
  ranking.Add(by_name);
  return ranking;
}

absl::StatusOr<Ranking> RankBySums(const Scope& scope, const std::string& by,
                                   std::optional<std::size_t> most_rows) {
  const bool is_by_function = by == "function";
  const absl::StatusOr<Rows> rows =
      is_by_function
          ? scope.Sum({}, {"sumMap(function_hashes, function_us)", "sum(cpu_us)", "sum(samples)"})
          : scope.Sum({by}, {"sum(cpu_us)", "sum(samples)"});
  if (!rows.ok()) return rows.status();
  Ranking ranking;
  std::map<Row, std::int64_t> by_name;
  Weights weights;
  for (const Row& row : *rows) {
    ranking.whole_us += static_cast<double>(NumberOf(row[1]));
    ranking.samples += static_cast<double>(NumberOf(row[2]));
    if (is_by_function) {
      AddWeights(row[0], weights);
    } else if (NumberOf(row[1]) > 0) {
      by_name[{row[0]}] += NumberOf(row[1]);
    }
  }
  ranking.all_rows = weights.size();
  if (most_rows && *most_rows < weights.size()) {
    std::vector<std::int64_t> sorted;
    sorted.reserve(weights.size());
    for (const auto& [hash, us] : weights) sorted.push_back(us);
    std::ranges::sort(sorted, std::greater());
    absl::erase_if(weights,
                   [&](const auto& entry) { return entry.second < sorted[*most_rows - 1]; });
  }
  auto functions = scope.Functions(weights);
  if (!functions.ok()) return functions.status();
  for (const auto& [hash, us] : weights)
    by_name[functions->try_emplace(hash, UnknownFunction()).first->second] += us;
  ranking.Add(by_name);
  return ranking;
}

}  // namespace

absl::StatusOr<std::pair<analysis::Table, std::size_t>> TopTable(
    const Scope& scope, const std::string& by, std::optional<std::size_t> most_rows) {
  using Type = analysis::Column::Type;
  const absl::StatusOr<Ranking> ranking =
      scope.functions().empty() ? RankBySums(scope, by, most_rows) : RankByStacks(scope, by);
  if (!ranking.ok()) return ranking.status();
  analysis::Table table{{{"name", Type::kText},
                         {"cpu_seconds", Type::kSeconds},
                         {"share", Type::kShare},
                         {"share_error", Type::kShare, false}}};
  if (by == "function") table.columns.push_back({"module", Type::kText});
  for (const auto& [names, us] : ranking->rows) {
    if (table.rows.size() == most_rows) break;
    const double share = static_cast<double>(us) / ranking->whole_us;
    table.rows.push_back({by == "job" && names[0].empty() ? kNoJob : names[0],
                          static_cast<double>(us) / 1e6, share,
                          analysis::HalfWidth(share, ranking->samples, ranking->samples)});
    if (by == "function") table.rows.back().push_back(analysis::OrNull(names[1]));
  }
  return std::pair(std::move(table), ranking->all_rows);
}

}  // namespace stallprof::fleet
