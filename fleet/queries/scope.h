// The part of a store that a question is about, over its minutes and its hours.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <optional>
#include <string>
#include <vector>

#include "fleet/store/store.h"

namespace stallprof::fleet {

// As analysis::Filter: names are matched in the same way.
struct FleetFilter {
  std::vector<std::string> hosts;
  std::vector<std::string> jobs;
  std::vector<std::string> users;
  std::vector<std::string> binaries;
  std::vector<std::string> functions;
  std::optional<std::int64_t> from;  // In Unix seconds.
  std::optional<std::int64_t> until;
};

// Adds the result of a sumMap.
void AddWeights(std::string_view sums, Weights& weights);

class Scope {
 public:
  // Without a start, it is the day up to the end; without an end, up to the newest row.
  static absl::StatusOr<Scope> Make(Store& store, const std::string& name,
                                    const FleetFilter& filter);

  // The keys and then the sums. A group can come twice: from the minutes, and from the hours.
  absl::StatusOr<Rows> Sum(const std::vector<std::string>& keys,
                           const std::vector<std::string>& sums) const;

  // These two leave out the hashes that the store lacks.
  absl::StatusOr<absl::flat_hash_map<std::int64_t, std::vector<std::int64_t>>> Stacks(
      const Weights& wanted) const;
  absl::StatusOr<absl::flat_hash_map<std::int64_t, Row>> Functions(
      const Weights& wanted) const;  // Name, module.

  std::int64_t from() const { return from_; }
  std::int64_t until() const { return until_; }
  const std::vector<std::string>& functions() const { return functions_; }
  const std::vector<std::string>& notes() const { return notes_; }

 private:
  explicit Scope(Store& store) : store_(&store) {}
  absl::Status Narrow(const std::string& column, const std::vector<std::string>& patterns);

  Store* store_;
  std::int64_t from_ = 0;
  std::int64_t until_ = 0;
  std::int64_t rolled_ = 0;
  std::string conditions_;
  std::vector<std::string> functions_;
  std::vector<std::string> notes_;
};

std::string TimeText(std::int64_t time);  // As in 2026-03-01 14:05, in local time.

// Marks what the patterns match, or fails with the nearest names.
absl::StatusOr<std::vector<bool>> MatchNames(const std::string& what,
                                             const std::vector<std::string>& patterns,
                                             const std::vector<std::string>& names);

}  // namespace stallprof::fleet
