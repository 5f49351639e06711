// The rows of a view in several runs and their repeats, with those of one thing side by side.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <array>
#include <string>
#include <vector>

#include "analysis/diff/row_names.h"
#include "analysis/diff/significance.h"
#include "analysis/selection.h"

namespace stallprof::analysis {

class AlignedRows {
 public:
  struct Row {
    RowName name;
    profile::Id parent = profile::kNoId;  // In a tree.
    std::vector<Cell> context;            // By kContextKeys.
    std::vector<Series> runs;             // One without values lacks the row.
  };

  static constexpr std::array kContextKeys = {"module", "file", "line", "unit"};

  // Names come from `reference`, and from the run that was added last.
  AlignedRows(const ComparedView& view, const profile::Catalog& reference)
      : view_(view), reference_(reference) {}

  // Each repeat with its table. Values are multiplied by `scale`.
  void AddRun(const std::vector<Selection>& repeats, const std::vector<Table>& tables,
              double scale);

  // After a rebuild, pairs what is left over in two runs by looser names, in order of lines.
  void PairLeftovers();

  const std::vector<Row>& rows() const { return rows_; }
  bool is_rebuilt() const { return is_rebuilt_; }

 private:
  void AddRepeat(const Selection& selection, const Table& table, std::size_t repeat,
                 std::size_t repeats, double scale);
  std::optional<double> ValueOf(const Selection& selection, const Table& table,
                                const std::vector<Cell>& row) const;

  const ComparedView& view_;
  const profile::Catalog& reference_;
  std::size_t runs_ = 0;
  bool is_rebuilt_ = false;
  std::vector<Row> rows_;
  absl::flat_hash_map<std::pair<profile::Id, std::string>, profile::Id> by_key_;
};

}  // namespace stallprof::analysis
