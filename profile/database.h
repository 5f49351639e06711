// A thin layer over SQLite. The first error sticks and later calls do nothing, so a caller checks
// status() once, at the end.
#pragma once

#include <absl/status/status.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "profile/model.h"

struct sqlite3;
struct sqlite3_stmt;

namespace stallprof::profile {

struct Blob {
  std::string bytes;
};

class Database {
 public:
  // Only kShared takes locks, for a file that exists and that several processes change.
  enum class Mode { kRead, kCreate, kInMemory, kShared };

  Database(const std::string& path, Mode mode);
  explicit Database(const Blob& image);  // For reading, from what Image gave.
  ~Database();
  Database(const Database&) = delete;
  Database& operator=(const Database&) = delete;

  void Execute(const std::string& sql);
  std::int64_t Number(const std::string& sql);
  Blob Image();  // As its file would be. Empty if that does not fit in memory.
  const absl::Status& status() const { return status_; }
  sqlite3* handle() const { return handle_; }

 private:
  friend class Statement;

  void Check(int result);

  sqlite3* handle_ = nullptr;
  absl::Status status_;
};

// kNoId and an empty optional are NULL.
class Statement {
 public:
  Statement(Database& database, const std::string& sql);
  ~Statement();
  Statement(const Statement&) = delete;
  Statement& operator=(const Statement&) = delete;

  template <typename... Values>
  void Bind(const Values&... values) {
    int index = 0;
    (BindAt(++index, values), ...);
  }

  template <typename... Values>
  void Insert(const Values&... values) {
    Bind(values...);
    Step();
  }

  // False after the last row, and the statement is then ready to run again. Values beyond the
  // row's columns are left alone.
  template <typename... Values>
  bool Next(Values&... values) {
    if (!Step()) return false;
    int index = 0;
    const int columns = ColumnCount();
    ((index < columns ? ReadAt(index++, values) : void()), ...);
    return true;
  }

  // For rows whose shape is known only at run time.
  void InsertTexts(const std::vector<std::string>& values);
  bool NextTexts(std::vector<std::string>& values);

  // Runs once for each row of `select`, whose columns are its values.
  void InsertAll(Statement& select);

 private:
  bool Step();
  int ColumnCount() const;
  void BindAt(int index, std::int64_t value);
  void BindAt(int index, bool value) { BindAt(index, std::int64_t{value ? 1 : 0}); }
  void BindAt(int index, Id value);
  void BindAt(int index, double value);
  void BindAt(int index, const std::optional<std::int64_t>& value);
  void BindAt(int index, const std::string& value);
  void BindAt(int index, const Blob& value);
  void ReadAt(int index, std::int64_t& value);
  void ReadAt(int index, bool& value);
  void ReadAt(int index, Id& value);
  void ReadAt(int index, double& value);
  void ReadAt(int index, std::optional<std::int64_t>& value);
  void ReadAt(int index, std::optional<double>& value);
  void ReadAt(int index, std::string& value);
  void ReadAt(int index, Blob& value) { ReadAt(index, value.bytes); }

  Database& database_;
  sqlite3_stmt* handle_ = nullptr;
};

}  // namespace stallprof::profile
