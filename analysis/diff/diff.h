// Compares a view of two runs, row by row.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "analysis/diff/compared_run.h"
#include "analysis/selection.h"

namespace stallprof::analysis {

struct Change {
  std::string name;
  std::optional<double> before;  // Nothing if that run did not measure it.
  std::optional<double> after;
  double error = 0;  // How far apart chance may put the two.
  bool is_significant = false;

  double Growth() const { return before && after ? *after - *before : 0; }
  std::optional<double> Relative() const {
    return after && before.value_or(0) != 0 ? std::optional(Growth() / *before) : std::nullopt;
  }
};

struct Difference {
  std::string event;
  std::string measure;  // What the rows hold, in a few words.
  Column::Type unit;
  Table table;  // The marked rows first, unless it is a tree.
  std::vector<Change> marked;
  std::optional<Change> total;  // Of the samples, for a view of samples.
  double scale = 0;             // That total before, or else the sum of the rows before.
};

struct DiffRequest {
  std::string_view view;
  Filter filter;
  bool is_per_rank = false;
};

absl::StatusOr<Difference> Compare(const ComparedRun& before, const ComparedRun& after,
                                   const DiffRequest& request);

// The marked row, or else the total, that grew most among those that grew by more than `limit`.
std::optional<Change> WorstRegression(const Difference& difference, double limit);

// A selection of each run, all of one event: the filter's, or else the first that all have.
absl::StatusOr<std::vector<Selection>> SelectAlike(const std::vector<const ComparedRun*>& runs,
                                                   const Filter& filter, bool is_about_data);

}  // namespace stallprof::analysis
