// The store's tables, and their rows as text. docs/fleet-store.md explains them.
//
// Operators query these and keep them: add tables, or columns at the end, and never change one.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace stallprof::fleet {

constexpr std::int64_t kStoreSchema = 1;

using Row = std::vector<std::string>;  // An array is written as [1,2,3].
using Rows = std::vector<Row>;

struct StoreColumn {
  enum class Type { kTime, kText, kNumber, kReal, kArray };
  const char* name;
  Type type;
  const char* roll_up = "";  // What an hour has of its minutes; empty for a part of the key.
};

struct StoreTable {
  const char* name;
  std::vector<StoreColumn> columns;
  const char* key;  // Of rows with one key, only the last counts. So a batch can be sent again.
  const char* sharding;

  bool has_days() const { return columns[0].type == StoreColumn::Type::kTime; }
};

// The columns of `minutes` and `hours`: a row is one batch's part of one program of one job.
enum UsageColumn : std::size_t {
  kTime,
  kHost,
  kJob,
  kUser,
  kBinary,
  kBatch,
};

const StoreTable& MinutesTable();
const StoreTable& HoursTable();
const StoreTable& StacksTable();
const StoreTable& FunctionsTable();
const StoreTable& MarksTable();
std::array<const StoreTable*, 5> StoreTables();  // The marks come last.

// ClickHouse's TabSeparated.
std::string TabSeparated(const Rows& rows);
Rows ParseTabSeparated(std::string_view text);

std::int64_t NumberOf(std::string_view text);  // 0 for anything else.
// The arrays in a text such as [1,2] or ([1,2],[3,4]).
std::vector<std::vector<std::int64_t>> ArraysIn(std::string_view text);
std::string ArrayText(const std::vector<std::int64_t>& numbers);

// An SQL expression for any text, in which nothing can be taken for SQL.
std::string SqlText(std::string_view text);

}  // namespace stallprof::fleet
