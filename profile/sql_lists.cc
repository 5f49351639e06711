#include "profile/sql_lists.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

namespace stallprof::profile {
namespace {

// Creates the table, and returns the statement that adds a row to it.
std::string Create(Database& database, const TableSchema& table) {
  database.Execute(
      fmt::format("CREATE TABLE {} (id INTEGER PRIMARY KEY, {})", table.name, table.columns));
  const std::vector<char> places(2 + std::ranges::count(std::string_view(table.columns), ','), '?');
  return fmt::format("INSERT INTO {} VALUES ({})", table.name, fmt::join(places, ", "));
}

}  // namespace

Appender::Appender(Database& database, const TableSchema& table)
    : insert_(database, Create(database, table)) {}

void Appender::AddAll(Database& source, const TableSchema& table) {
  Statement select(source, SelectAll(table));
  insert_.InsertAll(select);
}

}  // namespace stallprof::profile
