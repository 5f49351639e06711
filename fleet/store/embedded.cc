// The store in a directory. SQLite takes ClickHouse's FINAL for a table's alias, and needs none.
#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <cstring>

#include "fleet/private_files.h"
#include "fleet/store/sqlite_functions.h"
#include "fleet/store/store.h"
#include "os/files.h"
#include "profile/database.h"

namespace stallprof::fleet {
namespace {

class Embedded : public Store {
 public:
  explicit Embedded(const std::filesystem::path& directory)
      : path_(std::filesystem::absolute(directory) / "fleet.db") {}

  absl::StatusOr<Rows> Query(const std::string& sql) override {
    Rows rows;
    absl::Status status = Use([&](profile::Database& database) {
      profile::Statement select(database, sql);
      for (Row row; select.NextTexts(row);) rows.push_back(row);
    });
    if (!status.ok()) return status;
    return rows;
  }

  absl::Status Insert(const StoreTable& table, const Rows& rows) override {
    return Use([&](profile::Database& database) {
      database.Execute("BEGIN IMMEDIATE");
      profile::Statement insert(
          database, fmt::format("INSERT OR REPLACE INTO {} VALUES ({})", table.name,
                                fmt::join(std::vector(table.columns.size(), '?'), ", ")));
      for (const Row& row : rows) insert.InsertTexts(row);
      database.Execute("COMMIT");
    });
  }

  absl::Status CreateTables() override {
    if (absl::Status made = MakePrivateDirectory(path_.parent_path()); !made.ok()) return made;
    const os::Descriptor file(open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    std::string sql = "BEGIN IMMEDIATE;";
    for (const StoreTable* table : StoreTables()) {
      sql += fmt::format("CREATE TABLE IF NOT EXISTS {} (", table->name);
      for (const StoreColumn& column : table->columns) {
        using enum StoreColumn::Type;
        sql += fmt::format("{} {}, ", column.name,
                           column.type == kText || column.type == kArray ? "TEXT"
                           : column.type == kReal                        ? "REAL"
                                                                         : "INTEGER");
      }
      sql += fmt::format("PRIMARY KEY ({}));", table->key);
    }
    return Execute(sql + "COMMIT");
  }

  absl::Status InsertOnShards(const StoreTable& to, const StoreTable& from,
                              absl::FunctionRef<std::string(const std::string&)> select) override {
    return Execute(fmt::format("INSERT OR REPLACE INTO {} {}", to.name, select(from.name)));
  }

  absl::Status DropBefore(const StoreTable& table, std::int64_t time) override {
    return Execute(fmt::format("DELETE FROM {} WHERE {} < {}", table.name,
                               table.has_days() ? "time" : "seen", time));
  }

 private:
  absl::Status Execute(const std::string& sql) {
    return Use([&sql](profile::Database& database) { database.Execute(sql); });
  }

  // An error sticks to a connection, so each use has its own.
  absl::Status Use(absl::FunctionRef<void(profile::Database&)> use) {
    if (access(path_.c_str(), R_OK) != 0) {
      return absl::Status(
          errno == ENOENT ? absl::StatusCode::kNotFound : absl::StatusCode::kPermissionDenied,
          fmt::format("cannot open {}: {}.\nA store is private: ask as the user that "
                      "the agent runs as, or as root.",
                      path_.string(), std::strerror(errno)));
    }
    profile::Database database(path_, profile::Database::Mode::kShared);
    AddClickHouseFunctions(database.handle());
    database.Execute("PRAGMA busy_timeout = 5000");
    use(database);
    const std::string cause(database.status().message());
    if (database.status().ok()) return absl::OkStatus();
    return absl::Status(
        cause.starts_with("no such table") ? absl::StatusCode::kNotFound
                                           : absl::StatusCode::kUnavailable,
        fmt::format("cannot use {}: {}.\nCheck that it is stallprof's, and that its disk has room.",
                    path_.string(), cause));
  }

  std::filesystem::path path_;
};

}  // namespace

std::unique_ptr<Store> EmbeddedStore(const std::filesystem::path& directory) {
  return std::make_unique<Embedded>(directory);
}

}  // namespace stallprof::fleet
