// The answer to a question asked of a profile.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace stallprof::analysis {

// Empty for what was not measured.
using Cell = std::variant<std::monostate, bool, std::int64_t, double, std::string>;

template <typename Value>
Cell OrNull(const std::optional<Value>& value) {
  return value ? Cell(*value) : Cell();
}

inline Cell OrNull(const std::string& text) { return text.empty() ? Cell() : Cell(text); }

struct Column {
  enum class Type {
    kText,
    kFile,    // With the column `line` beside it.
    kSource,  // Text that is wrapped, not shortened. It comes last.
    kCount,
    kNumber,
    kShare,  // From 0 to 1; a column KEY_error holds the half-width of its 95% interval.
    kSeconds,
    kBytes,
    kFlag,
  };
  std::string key;
  Type type;
  bool in_text = true;  // JSON and CSV have every column.
  std::string if_null;  // What text shows for an empty cell.
};

struct Table {
  std::vector<Column> columns;
  std::vector<std::vector<Cell>> rows;
  std::vector<std::string> notes;
  // Lines that text shows under the first rows. What they say is in the cells too.
  std::vector<std::vector<std::string>> details;

  std::optional<std::size_t> IndexOf(const std::string& key) const {
    for (std::size_t i = 0; i < columns.size(); ++i) {
      if (columns[i].key == key) return i;
    }
    return std::nullopt;
  }

  // Only for a key that the table has, and a cell that is of that type.
  const Cell& At(const std::vector<Cell>& row, const std::string& key) const {
    return row[*IndexOf(key)];
  }
  template <typename Value>
  const Value& Get(const std::vector<Cell>& row, const std::string& key) const {
    return std::get<Value>(At(row, key));
  }
};

}  // namespace stallprof::analysis
