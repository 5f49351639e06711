// Puts batches into a store so that each counts once, however often it is tried, and ages the
// store.
#pragma once

#include <absl/container/flat_hash_set.h>

#include "fleet/batch.h"
#include "fleet/store/store.h"

namespace stallprof::fleet {

class Delivery {
 public:
  explicit Delivery(Store& store) : store_(store) {}

  // Makes the tables, if the store has none.
  absl::Status Prepare();
  absl::Status Deliver(const Batch& batch, std::int64_t now);

  // Rolls whole days of minutes up into hours, and drops what is too old. Agents may all call it:
  // one that finds another at work leaves it to that one.
  absl::Status Age(const Settings& settings, std::int64_t now);

 private:
  absl::StatusOr<Rows> Unsent(const StoreTable& table, const Rows& rows, std::int64_t now);
  absl::Status DeliverNames(const Batch& batch, std::int64_t now);
  absl::Status DeliverOld(const Rows& rows);
  absl::Status RollUp(std::int64_t from, std::int64_t until);

  Store& store_;
  bool is_prepared_ = false;
  // The stacks and functions that were sent on one day. Each day renews their `seen`.
  absl::flat_hash_set<std::int64_t> sent_;
  std::int64_t sent_day_ = 0;
};

}  // namespace stallprof::fleet
