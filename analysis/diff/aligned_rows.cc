#include "analysis/diff/aligned_rows.h"

#include <algorithm>
#include <cmath>

namespace stallprof::analysis {

using profile::Id;
using profile::kNoId;

std::optional<double> AlignedRows::ValueOf(const Selection& selection, const Table& table,
                                           const std::vector<Cell>& row) const {
  if (view_.view == "summary") {
    const auto& unit = table.Get<std::string>(row, "unit");
    const auto& name = table.Get<std::string>(row, "name");
    if ((unit != "seconds" && unit != "bytes") || name.ends_with("_error")) return std::nullopt;
  }
  std::optional<double> sum;
  for (const std::string_view key : view_.values) {
    const std::size_t column = *table.IndexOf(std::string(key));
    const std::optional<double> value = NumberIn(row[column]);
    if (!value || !std::isfinite(*value)) continue;
    const bool is_share = table.columns[column].type == Column::Type::kShare;
    const auto whole = static_cast<double>(selection.sum().weight);
    sum = sum.value_or(0) + (is_share ? *value * *NumberIn(selection.Amount(whole)) : *value);
  }
  return sum;
}

void AlignedRows::AddRepeat(const Selection& selection, const Table& table, std::size_t repeat,
                            std::size_t repeats, double scale) {
  const RowNames names(view_, selection.catalog(), reference_);
  is_rebuilt_ |= names.is_rebuilt();
  const std::optional<std::size_t> error = table.IndexOf(std::string(view_.values[0]) + "_error");
  std::vector<Id> ancestors;
  for (const std::vector<Cell>& cells : table.rows) {
    const std::optional<double> value = ValueOf(selection, table, cells);
    if (!value) continue;
    const auto* depth = table.Find<std::int64_t>(cells, "depth");
    ancestors.resize(depth == nullptr ? 0 : *depth);
    const Id parent = ancestors.empty() ? kNoId : ancestors.back();
    RowName name = names.Of(table, cells);
    const Id id = by_key_.try_emplace({parent, name.key}, rows_.size()).first->second;
    if (id == rows_.size()) rows_.push_back({.parent = parent});
    ancestors.push_back(id);
    Row& row = rows_[id];
    if (row.runs.size() < runs_) {
      row.runs.resize(runs_);
      row.runs.back().values.resize(repeats, view_.adds_up() ? 0 : NAN);
      row.name = std::move(name);
      row.context.clear();
      for (const char* key : kContextKeys) {
        row.context.push_back(table.IndexOf(key) ? table.At(cells, key) : Cell());
      }
    }
    Series& series = row.runs.back();
    const double deviation =
        view_.noise == Noise::kEstimated ? scale * NumberIn(cells[*error]).value_or(0) / 1.96 : 0;
    if (!view_.adds_up()) {
      series.values[repeat] = std::fmax(series.values[repeat], scale * *value);
      series.variance = std::max(series.variance, deviation * deviation);
    } else {
      series.values[repeat] += scale * *value;
      series.variance += deviation * deviation / static_cast<double>(repeats);
    }
  }
}

void AlignedRows::AddRun(const std::vector<Selection>& repeats, const std::vector<Table>& tables,
                         double scale) {
  ++runs_;
  for (std::size_t i = 0; i < repeats.size(); ++i) {
    AddRepeat(repeats[i], tables[i], i, repeats.size(), scale);
  }
  for (Row& row : rows_) {
    row.runs.resize(runs_);
    std::erase_if(row.runs.back().values, [](double value) { return std::isnan(value); });
  }
}

void AlignedRows::PairLeftovers() {
  if (!is_rebuilt_) return;
  std::map<std::string, std::array<std::vector<Row*>, 2>> leftovers;
  for (Row& row : rows_) {
    const bool is_new = row.runs[0].values.empty();
    if (row.name.loose_key.empty() || is_new == row.runs[1].values.empty()) continue;
    leftovers[row.name.loose_key][is_new ? 1 : 0].push_back(&row);
  }
  for (auto& [key, sides] : leftovers) {
    if (sides[0].size() != sides[1].size()) continue;
    for (std::vector<Row*>& side : sides) {
      std::ranges::stable_sort(side, {}, [](const Row* row) {
        return std::pair(NumberIn(row->context[2]), row->name.shown);
      });
    }
    for (std::size_t i = 0; i < sides[0].size(); ++i) {
      sides[1][i]->runs[0] = sides[0][i]->runs[0];
      sides[0][i]->runs.clear();
    }
  }
  // A tree has no loose keys, so no parent moves.
  std::erase_if(rows_, [](const Row& row) { return row.runs.empty(); });
}

}  // namespace stallprof::analysis
