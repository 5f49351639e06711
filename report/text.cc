#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <fmt/format.h>

#include <algorithm>

#include "report/formats.h"
#include "report/units.h"

namespace stallprof::report {
namespace {

using analysis::Cell;
using analysis::Column;
using analysis::Table;
using Type = Column::Type;

constexpr std::size_t kGap = 2;
constexpr std::size_t kNarrowestName = 16;
constexpr std::size_t kWidestText = 30;
constexpr std::size_t kMostSourceLines = 3;

struct TextColumn {
  std::vector<std::string> cells;  // The heading first.
  bool is_text;
  bool is_source;
  std::size_t width = 0;
};

// The mark of a figure that was not measured as it stands.
std::string Tilde(const Table& table, const std::vector<Cell>& row, const Column& column) {
  const auto* source = table.Find<std::string>(row, "source");
  const auto* metrics = table.Find<std::string>(row, "estimated_metrics");
  const bool is_estimate =
      (source != nullptr && *source == "estimated" &&
       (column.type == Type::kShare || column.key == "value")) ||
      (metrics != nullptr && absl::StrContains(" " + *metrics + " ", " " + column.key + " "));
  return is_estimate ? "~" : "";
}

std::string FormatShare(const Table& table, const std::vector<Cell>& row, const Column& column,
                        double share) {
  std::string text = Tilde(table, row, column) + FormatPercent(share);
  const auto* error = table.Find<double>(row, column.key + "_error");
  if (error == nullptr || *error == 0 || column.key == "total") return text;
  return fmt::format("{} ± {:.{}f}", text, 100 * *error, *error < 0.0095 ? 1 : 0);
}

std::string FormatInteger(const Table& table, const std::vector<Cell>& row, const Column& column,
                          std::int64_t value) {
  if (column.key == "pid" || column.key == "tid" || column.key.ends_with("rank") ||
      column.key == "line" || column.key == "thread" || column.key == "peer" ||
      column.key == "tag") {
    return std::to_string(value);
  }
  if (const auto* error = table.Find<std::int64_t>(row, column.key + "_error");
      error != nullptr && value != 0 && *error > value / 200) {
    if (column.type != Type::kBytes) return "~" + FormatCount(value);
    return FormatBytes(static_cast<double>(value)) + " ± " +
           FormatBytes(static_cast<double>(*error));
  }
  const auto* estimated = table.Find<bool>(row, "size_estimated");
  const bool is_size = column.key == "bytes" || column.key == "blocks";
  return (is_size && estimated != nullptr && *estimated ? "~" : "") +
         (column.type == Type::kBytes ? FormatBytes(static_cast<double>(value))
                                      : FormatCount(value));
}

std::string FormatCell(const Table& table, const std::vector<Cell>& row, std::size_t index) {
  const Column& column = table.columns[index];
  if (const auto* text = std::get_if<std::string>(&row[index])) {
    if (column.type != Type::kFile) return Printable(*text);
    const auto* line = table.Find<std::int64_t>(row, "line");
    return Printable(text->substr(text->rfind('/') + 1)) +
           (line == nullptr ? "" : fmt::format(":{}", *line));
  }
  if (const auto* integer = std::get_if<std::int64_t>(&row[index])) {
    return FormatInteger(table, row, column, *integer);
  }
  if (column.key == "significant") return row[index] == Cell(true) ? "*" : "";
  const auto* number = std::get_if<double>(&row[index]);
  if (number == nullptr) return column.if_null;
  if (column.type == Type::kShare) return FormatShare(table, row, column, *number);
  if (column.type == Type::kChange) return FormatChange(*number);
  // The start of something that lasts microseconds must be as fine.
  if (column.key == "time" && table.IndexOf("seconds")) return fmt::format("{:.6f}", *number);
  return column.type == Type::kSeconds ? FormatSeconds(*number)
                                       : Tilde(table, row, column) + FormatNumber(*number);
}

// Deep trees start again at the left edge, with the depth in front.
std::string Indent(const Table& table, const std::vector<Cell>& row) {
  constexpr std::int64_t kLevels = 24;
  const auto* depth = table.Find<std::int64_t>(row, "depth");
  if (depth == nullptr) return {};
  const std::string spaces(*depth % kLevels, ' ');
  return *depth < kLevels ? spaces : fmt::format("{}[{}] ", spaces, *depth);
}

std::vector<TextColumn> Lay(const Table& table) {
  std::vector<TextColumn> columns;
  for (std::size_t index = 0; index < table.columns.size(); ++index) {
    const Column& column = table.columns[index];
    if (!column.in_text) continue;
    TextColumn laid{
        {Heading(column)},
        column.type == Type::kText || column.type == Type::kFile || column.type == Type::kSource,
        column.type == Type::kSource};
    for (const std::vector<Cell>& row : table.rows) {
      laid.cells.push_back((index == 0 ? Indent(table, row) : "") + FormatCell(table, row, index));
      laid.width = std::max(laid.width, Width(laid.cells.back()));
    }
    if (laid.width == 0 && index > 0) continue;
    laid.width = std::max(laid.width, laid.cells[0].size());
    columns.push_back(std::move(laid));
  }
  return columns;
}

// The other text gives way first, then the name, and then the last columns go.
void Fit(std::vector<TextColumn>& columns, std::size_t width) {
  const auto excess = [&] {
    std::size_t used = 1;
    for (const TextColumn& column : columns) used += column.width + kGap;
    return std::max(used - kGap, width) - width;
  };
  const auto narrow = [&](TextColumn& column, std::size_t least) {
    if (column.is_text && column.width > least)
      column.width -= std::min(excess(), column.width - least);
  };
  if (columns.back().is_source) {
    for (std::size_t i = 0; i + 1 < columns.size(); ++i) narrow(columns[i], kNarrowestName);
    narrow(columns.back(), kNarrowestName);
  }
  for (const std::size_t least : {kWidestText, kNarrowestName}) {
    for (std::size_t i = 1; i < columns.size(); ++i) narrow(columns[i], least);
    narrow(columns[0], 3 * least);
  }
  narrow(columns[0], 2 * kNarrowestName);
  while (excess() > kNarrowestName && columns.size() > 2) columns.pop_back();
  narrow(columns[0], kNarrowestName / 2);
  while (excess() > 0 && columns.size() > 2) columns.pop_back();
}

// Source, which is the last column, goes on over further lines.
std::string RowText(const std::vector<TextColumn>& columns, std::size_t row) {
  std::string line = " ";
  for (const TextColumn& column : columns) {
    if (column.is_source) {
      line += absl::StrJoin(Pieces(column.cells[row], column.width, kMostSourceLines),
                            "\n" + std::string(Width(line), ' '));
      break;
    }
    const std::string cell =
        (column.cells[0] == "site" ? ShortenPath : Shorten)(column.cells[row], column.width);
    const std::string padding(column.width - Width(cell), ' ');
    line += (column.is_text ? cell + padding : padding + cell) + std::string(kGap, ' ');
  }
  return line.erase(line.find_last_not_of(' ') + 1);
}

}  // namespace

std::string Heading(const Column& column) {
  if (column.key == "weight") return column.type == Type::kSeconds ? "time" : "events";
  if (column.key == "static_flops_per_access") return "static FP/access";
  if (column.key == "bytes") return "size";
  if (column.key == "significant") return "";
  if (column.type == Type::kFile) return "where";
  return absl::StrReplaceAll(column.key, {{"_seconds", ""}, {"_share", ""}, {"_per_", "/"}});
}

void WriteText(const Table& table, const Terminal& terminal, std::ostream& out) {
  std::vector<TextColumn> columns = Lay(table);
  Fit(columns, terminal.width);
  for (std::size_t row = 0; row <= table.rows.size(); ++row) {
    const std::string line = RowText(columns, row);
    out << (row == 0 && terminal.colour ? "\x1b[1m" + line + "\x1b[0m" : line) << '\n';
    if (row == 0 || row > table.details.size()) continue;
    for (const std::string& detail : table.details[row - 1]) {
      if (table.wraps_details) {
        out << "     " << Wrap(Printable(detail), terminal.width - 5, 5);
        continue;
      }
      out << (table.IndexOf("call") ? ShortenPath : Shorten)("     " + Printable(detail),
                                                             terminal.width)
          << '\n';
    }
  }
}

void WriteNotes(const std::vector<std::string>& notes, const Terminal& terminal,
                std::ostream& out) {
  for (const std::string& note : notes) {
    const std::string text = Wrap("Note: " + Printable(note), terminal.width, 2);
    out << (terminal.colour ? "\x1b[33m" + text + "\x1b[0m" : text);
  }
}

}  // namespace stallprof::report
