// Where the fleet's samples are kept: SQLite in a directory, or ClickHouse. Both take the same SQL.
// Nothing is opened before the first call, and each call may fail and be tried again.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include <atomic>
#include <memory>
#include <string>

#include "fleet/settings.h"
#include "fleet/tables.h"

namespace stallprof::fleet {

class Store {
 public:
  virtual ~Store() = default;

  // NotFound if the tables have not been made.
  virtual absl::StatusOr<Rows> Query(const std::string& sql) = 0;
  virtual absl::Status Insert(const StoreTable& table, const Rows& rows) = 0;

  // Those that are missing.
  virtual absl::Status CreateTables() = 0;
  // On each shard, from its own rows. `select` reads from the table that it is given.
  virtual absl::Status InsertOnShards(
      const StoreTable& to, const StoreTable& from,
      absl::FunctionRef<std::string(const std::string&)> select) = 0;
  // The rows whose time, or else whose `seen`, is before the start of a day.
  virtual absl::Status DropBefore(const StoreTable& table, std::int64_t time) = 0;

  // The time by its own clock, which for one on this node is `own`.
  virtual absl::StatusOr<std::int64_t> Now(std::int64_t own) { return own; }

  // From any thread: what is under way fails soon, and so does all that follows.
  void Cancel() { is_cancelled_ = true; }

 protected:
  std::atomic<bool> is_cancelled_ = false;
};

std::unique_ptr<Store> EmbeddedStore(const std::filesystem::path& directory);

// Fails if the URL, the credentials or the client library will never do.
absl::StatusOr<std::unique_ptr<Store>> ClickHouseStore(const std::string& url,
                                                       const Settings& settings,
                                                       std::size_t most_reply_bytes);

inline absl::StatusOr<std::unique_ptr<Store>> StoreAt(
    const std::string& place, const Settings& settings,
    std::size_t most_reply_bytes = 4'000'000'000) {
  return IsUrl(place) ? ClickHouseStore(place, settings, most_reply_bytes) : EmbeddedStore(place);
}

using Weights = absl::flat_hash_map<std::int64_t, std::int64_t>;  // Microseconds by hash.

// The rows of `stacks` or `functions` that have these hashes, and were seen since a time.
absl::StatusOr<Rows> LookUp(Store& store, const StoreTable& table, const char* columns,
                            const Weights& wanted, std::int64_t since = 0);

// The largest value that each mark has had. Times are Unix seconds.
struct Marks {
  std::int64_t schema = 0;
  std::int64_t closed = 0;     // No more minutes before this are to be inserted,
  std::int64_t closed_at = 0;  // since then;
  std::int64_t rolled = 0;     // and those before this are in `hours`.
};

// NotFound for an empty store, and FailedPrecondition for a newer schema.
absl::StatusOr<Marks> ReadMarks(Store& store);
absl::Status SetMark(Store& store, const char* name, std::int64_t value);

}  // namespace stallprof::fleet
