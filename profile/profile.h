// A profile, open for reading. Every id in it has been checked to lie within its list.
#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "profile/database.h"
#include "profile/field_totals.h"
#include "profile/model.h"

namespace stallprof::profile {

class Profile {
 public:
  // FailedPrecondition for a newer schema, and DataLoss for anything that is not a sound profile.
  // `name` is for messages.
  static absl::StatusOr<Profile> Load(std::unique_ptr<Database> database, const std::string& name);

  const Catalog& catalog() const { return catalog_; }
  const std::vector<Total>& totals() const { return totals_; }

  // `heap_totals`, `field_totals` and `contended_blocks`, which older schemas lack.
  bool has_roll_ups() const;

  struct Window {
    std::vector<bool> threads;
    std::int64_t from_ns;
    std::int64_t until_ns;  // Not included.
  };

  // Each visits what lies in the window, thread by thread and in order of time.
  absl::Status ForEachSample(const Window& window,
                             absl::FunctionRef<void(Id thread, const Sample&)> visit) const;
  absl::Status ForEachContendedSample(
      const Window& window, absl::FunctionRef<void(Id thread, const Sample&)> visit) const;
  absl::Status ForEachInterval(const Window& window,
                               absl::FunctionRef<void(Id thread, const Interval&)> visit) const;

  // Only where it `has_roll_ups`.
  absl::Status ForEachFieldTotal(absl::FunctionRef<void(const FieldTotal&)> visit) const;
  // Of the heaps from `first` to `last`.
  absl::Status ForEachHeapSite(Id first, Id last,
                               absl::FunctionRef<void(const HeapSite&)> visit) const;

  const Location& LocationOf(Id path) const {
    return catalog_.locations[catalog_.paths[path].location];
  }
  const Function& FunctionOf(Id path) const {
    return catalog_.functions[LocationOf(path).function];
  }

  // For the readers of further tables.
  std::int64_t schema() const { return schema_; }
  Database& database() const { return *database_; }
  absl::Status ReadStatus() const;
  absl::Status Damaged(const std::string& cause) const;

 private:
  Profile() = default;
  bool IsSound() const;
  bool CountsAreSound() const;
  bool Holds(std::int64_t event, std::int64_t path, std::int64_t bucket) const;
  bool Holds(const Sample& sample) const;
  bool Holds(const Interval& interval) const;
  template <typename Row>
  absl::Status ForEachRow(const char* table, const Window& window,
                          absl::FunctionRef<void(Id, const Row&)> visit) const;

  std::string name_;
  std::int64_t schema_ = 0;
  std::unique_ptr<Database> database_;
  Catalog catalog_;
  std::vector<Total> totals_;
};

}  // namespace stallprof::profile
