// Lists of rows as tables, whose ids count from 0. `fields(row)` ties a row's members in the order
// of the columns.
#pragma once

#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

#include "profile/database.h"

namespace stallprof::profile {

// Makes a table whose rows come one by one.
class Appender {
 public:
  Appender(Database& database, const TableSchema& table);

  template <typename... Values>
  void Add(const Values&... values) {
    insert_.Insert(rows_++, values...);
  }

  template <typename Fields>
  void AddFields(const Fields& fields) {
    std::apply([this](const auto&... values) { this->Add(values...); }, fields);
  }

  // In place of Add: the rows that the table has in another profile.
  void AddAll(Database& source, const TableSchema& table);

 private:
  Statement insert_;
  std::int64_t rows_ = 0;
};

template <typename Rows, typename Fields>
void WriteList(Database& database, const TableSchema& table, const Rows& rows, Fields fields) {
  Appender list(database, table);
  for (const auto& row : rows) list.AddFields(fields(row));
}

inline std::string SelectAll(const TableSchema& table) {
  return std::string("SELECT * FROM ") + table.name + " ORDER BY id";
}

template <typename Fields>
bool NextRow(Statement& select, std::int64_t& id, Fields fields) {
  return std::apply([&](auto&... values) { return select.Next(id, values...); }, fields);
}

// False if the ids do not count up from 0.
template <typename Row, typename Fields>
bool ReadList(Database& database, const TableSchema& table, std::vector<Row>& rows, Fields fields) {
  Statement select(database, SelectAll(table));
  std::int64_t id = 0;
  Row row{};
  while (NextRow(select, id, fields(row))) {
    if (id != std::ssize(rows)) return false;
    rows.push_back(row);
  }
  return true;
}

}  // namespace stallprof::profile
