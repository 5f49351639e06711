// The samples of one event that pass the user's filters. Shares are parts of this selection.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "analysis/table.h"
#include "profile/profile.h"

namespace stallprof::analysis {

// A sample must pass every filter that is set, and any one of a filter's values. A name matches
// as a whole; if none does, as a glob, and failing that as a part of a name.
struct Filter {
  std::string event;                                         // Empty for the first.
  std::vector<std::pair<std::int64_t, std::int64_t>> ranks;  // Ranges, with both ends.
  std::vector<std::string> hosts;
  std::vector<std::string> threads;    // Ids or names.
  std::vector<std::string> functions;  // Anywhere on the call path.
  std::vector<std::string> data;
  std::optional<std::int64_t> from_ns;
  std::optional<std::int64_t> until_ns;
};

class Selection {
 public:
  // Fails if a filter names something that the profile does not have.
  static absl::StatusOr<Selection> Make(const profile::Profile& profile, const Filter& filter);

  const profile::Profile& profile() const { return *profile_; }
  const profile::Catalog& catalog() const { return profile_->catalog(); }
  const profile::Event& event() const { return catalog().events[event_]; }
  const std::vector<profile::Total>& totals() const { return totals_; }
  const profile::Tally& sum() const { return sum_; }
  const std::vector<bool>& threads() const { return threads_; }
  // Those that --function names; empty without that filter.
  const std::vector<bool>& functions() const { return functions_; }
  bool is_filtered() const { return is_filtered_; }

  double Share(double weight) const;
  // The half-width of a share's 95% interval.
  double Error(double share) const;
  // In seconds or in events.
  Cell Amount(double weight) const;

  // The columns and cells of a function's or a file's name.
  Cell ModuleCell(profile::Id module) const;
  Cell FileCell(profile::Id file) const;
  static Cell LineCell(std::int64_t line) { return line == 0 ? Cell() : Cell(line); }
  Column AmountColumn(bool in_text) const;

 private:
  Selection() = default;
  absl::Status ChooseThreads(const Filter& filter);
  absl::Status GatherTotals(const Filter& filter);
  absl::Status KeepMatching(const Filter& filter);

  const profile::Profile* profile_ = nullptr;
  profile::Id event_ = 0;
  std::vector<bool> threads_;
  std::vector<bool> functions_;
  std::vector<profile::Total> totals_;
  profile::Tally sum_;
  bool is_filtered_ = false;
};

}  // namespace stallprof::analysis
