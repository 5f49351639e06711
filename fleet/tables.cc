#include "fleet/tables.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include <charconv>

namespace stallprof::fleet {
namespace {

StoreTable UsageTable(const char* name) {
  using enum StoreColumn::Type;
  return {name,
          {{"time", StoreColumn::Type::kTime},
           {"host", kText},
           {"job", kText},
           {"user", kText},
           {"binary", kText},
           {"batch", kNumber},
           {"first_time", kNumber, "min(first_time)"},
           {"last_time", kNumber, "max(last_time)"},
           {"samples", kNumber, "sum(samples)"},
           {"cpu_us", kNumber, "sum(cpu_us)"},
           {"kernel_us", kNumber, "sum(kernel_us)"},
           {"mpi_us", kNumber, "sum(mpi_us)"},
           {"cores", kNumber, "max(cores)"},
           {"nodes", kNumber, "max(nodes)"},
           {"workers", kNumber, "max(workers)"},
           {"work_us", kNumber, "sum(work_us)"},
           {"most_work_us", kNumber, "sum(most_work_us)"},
           {"cycles", kReal, "sum(cycles)"},
           {"instructions", kReal, "sum(instructions)"},
           {"flips", kReal, "sum(flips)"},
           {"flips_us", kNumber, "sum(flips_us)"},
           {"stack_hashes", kArray, "tupleElement(sumMap(stack_hashes, stack_us), 1)"},
           {"stack_us", kArray, "tupleElement(sumMap(stack_hashes, stack_us), 2)"},
           {"function_hashes", kArray, "tupleElement(sumMap(function_hashes, function_us), 1)"},
           {"function_us", kArray, "tupleElement(sumMap(function_hashes, function_us), 2)"},
           {"batches", kArray, "groupArray(batch)"}},
          "time, host, job, user, binary, batch",
          "cityHash64(host)"};
}

}  // namespace

const StoreTable& MinutesTable() {
  static const StoreTable table = UsageTable("minutes");
  return table;
}

const StoreTable& HoursTable() {
  static const StoreTable table = UsageTable("hours");
  return table;
}

const StoreTable& StacksTable() {
  using enum StoreColumn::Type;
  static const StoreTable table{
      "stacks", {{"hash", kNumber}, {"frames", kArray}, {"seen", kNumber}}, "hash", "hash"};
  return table;
}

const StoreTable& FunctionsTable() {
  using enum StoreColumn::Type;
  static const StoreTable table{
      "functions",
      {{"hash", kNumber}, {"name", kText}, {"module", kText}, {"seen", kNumber}},
      "hash",
      "hash"};
  return table;
}

const StoreTable& MarksTable() {
  using enum StoreColumn::Type;
  static const StoreTable table{
      "marks", {{"name", kText}, {"value", kNumber}}, "name, value", "cityHash64(name)"};
  return table;
}

std::array<const StoreTable*, 5> StoreTables() {
  return {&MinutesTable(), &HoursTable(), &StacksTable(), &FunctionsTable(), &MarksTable()};
}

std::string TabSeparated(const Rows& rows) {
  std::string text;
  for (const Row& row : rows) {
    for (const std::string& field : row) {
      text +=
          absl::StrReplaceAll(field, {{"\\", "\\\\"}, {"\t", "\\t"}, {"\n", "\\n"}, {"\r", "\\r"}});
      text += &field == &row.back() ? '\n' : '\t';
    }
  }
  return text;
}

Rows ParseTabSeparated(std::string_view text) {
  Rows rows;
  for (std::size_t end = 0; (end = text.find('\n')) != std::string_view::npos;
       text.remove_prefix(end + 1)) {
    Row& row = rows.emplace_back(absl::StrSplit(absl::string_view(text.data(), end), '\t'));
    for (std::string& field : row) {
      if (field.find('\\') == std::string::npos) continue;
      absl::StrReplaceAll({{"\\\\", "\\"},
                           {"\\t", "\t"},
                           {"\\n", "\n"},
                           {"\\r", "\r"},
                           {"\\'", "'"},
                           {"\\b", "\b"},
                           {"\\f", "\f"}},
                          &field);
    }
  }
  return rows;
}

std::int64_t NumberOf(std::string_view text) {
  std::int64_t number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

std::vector<std::vector<std::int64_t>> ArraysIn(std::string_view text) {
  std::vector<std::vector<std::int64_t>> arrays;
  // No number is negative, and std::from_chars would take most of a query's time.
  for (std::size_t at = 0; at < text.size();) {
    if (text[at] == '[') arrays.emplace_back();
    std::uint64_t number = 0;
    const std::size_t start = at;
    for (; at < text.size() && absl::ascii_isdigit(text[at]); ++at)
      number = 10 * number + (text[at] - '0');
    if (at == start) {
      ++at;
    } else if (!arrays.empty()) {
      arrays.back().push_back(static_cast<std::int64_t>(number));
    }
  }
  return arrays;
}

std::string ArrayText(const std::vector<std::int64_t>& numbers) {
  return "[" + absl::StrJoin(numbers, ",") + "]";
}

std::string SqlText(std::string_view text) {
  return "unhex('" + absl::BytesToHexString({text.data(), text.size()}) + "')";
}

}  // namespace stallprof::fleet
