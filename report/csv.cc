#include <absl/strings/str_replace.h>
#include <fmt/format.h>

#include "report/formats.h"

namespace stallprof::report {
namespace {

struct Field {
  std::string operator()(std::monostate /*nothing*/) const { return {}; }

  std::string operator()(const std::string& text) const {
    const bool is_formula = text.find_first_of("=+-@\t\r") == 0;
    std::string safe = is_formula ? "'" + text : text;
    if (safe.find_first_of(",\"\r\n") == std::string::npos) return safe;
    return '"' + absl::StrReplaceAll(safe, {{"\"", "\"\""}}) + '"';
  }

  template <typename Number>
  std::string operator()(Number number) const {
    return fmt::format("{}", number);
  }
};

}  // namespace

void WriteCsv(const analysis::Table& table, std::ostream& out) {
  const std::size_t count = table.columns.size();
  for (std::size_t i = 0; i < count; ++i)
    out << table.columns[i].key << (i + 1 < count ? ',' : '\n');
  for (const std::vector<analysis::Cell>& row : table.rows) {
    for (std::size_t i = 0; i < count; ++i) {
      out << std::visit(Field(), row[i]) << (i + 1 < count ? ',' : '\n');
    }
  }
}

}  // namespace stallprof::report
