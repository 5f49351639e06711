// Writes a profile into an empty database: samples as they come, and the rest at the end.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/status/status.h>

#include <optional>
#include <span>
#include <tuple>

#include "profile/database.h"
#include "profile/model.h"

namespace stallprof::profile {

class ProfileWriter {
 public:
  explicit ProfileWriter(Database& database);

  // `samples` are in order of time.
  void AddSamples(Id thread, std::span<const Sample> samples);
  absl::Status Finish(const Catalog& catalog);

 private:
  Database& database_;
  std::optional<Statement> insert_block_;
  std::int64_t blocks_ = 0;
  absl::flat_hash_map<std::tuple<Id, Id, Id>, Tally> totals_;  // By event, path and bucket.
};

}  // namespace stallprof::profile
