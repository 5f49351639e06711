// The answer to a question asked of a profile.
#pragma once

#include <algorithm>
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

inline std::optional<double> NumberIn(const Cell& cell) {
  if (const auto* count = std::get_if<std::int64_t>(&cell)) return static_cast<double>(*count);
  if (const auto* number = std::get_if<double>(&cell)) return *number;
  return std::nullopt;
}

inline void AddOnce(const std::string& note, std::vector<std::string>& notes) {
  if (std::ranges::find(notes, note) == notes.end()) notes.push_back(note);
}

struct Column {
  enum class Type {
    kText,
    kFile,    // With the column `line` beside it.
    kSource,  // Text that is wrapped, not shortened. It comes last.
    kCount,
    kNumber,
    kShare,   // From 0 to 1; a column KEY_error holds the half-width of its 95% interval.
    kChange,  // Relative, so that 1 is twice as much.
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
  bool wraps_details = false;  // They are sentences, which must not be cut.

  std::optional<std::size_t> IndexOf(const std::string& key) const {
    for (std::size_t i = 0; i < columns.size(); ++i) {
      if (columns[i].key == key) return i;
    }
    return std::nullopt;
  }

  // Null if there is no such column, or the cell is of another type.
  template <typename Value>
  const Value* Find(const std::vector<Cell>& row, const std::string& key) const {
    const std::optional<std::size_t> index = IndexOf(key);
    return index ? std::get_if<Value>(&row[*index]) : nullptr;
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
