#include "report/page/page_data.h"

#include <absl/strings/escaping.h>
#include <fmt/format.h>

#include "analysis/views.h"
#include "report/formats.h"
#include "report/gzip.h"
#include "report/page/template.h"
#include "report/units.h"

namespace stallprof::report {
namespace {

constexpr std::string_view kDataMark = "@DATA@";

const char* TypeName(analysis::Column::Type type) {
  switch (type) {
    using enum analysis::Column::Type;
    case kFile:
      return "file";
    case kCount:
      return "count";
    case kNumber:
      return "number";
    case kShare:
      return "share";
    case kChange:
      return "change";
    case kSeconds:
      return "seconds";
    case kBytes:
      return "bytes";
    case kFlag:
      return "flag";
    default:
      return "text";
  }
}

}  // namespace

Json TableJson(analysis::Table table, std::size_t most_rows) {
  if (table.rows.size() > most_rows) {
    table.notes.push_back(fmt::format("These are the largest {} of {} rows.",
                                      FormatCount(static_cast<std::int64_t>(most_rows)),
                                      FormatCount(std::ssize(table.rows))));
  }
  analysis::KeepTop(table, most_rows);
  Json columns = Json::array();
  for (const analysis::Column& column : table.columns) {
    columns.push_back({{"key", column.key},
                       {"heading", Heading(column)},
                       {"type", TypeName(column.type)},
                       {"shown", column.in_text},
                       {"ifNull", column.if_null}});
  }
  Json rows = Json::array();
  for (const std::vector<analysis::Cell>& cells : table.rows) {
    Json& row = rows.emplace_back(Json::array());
    for (const analysis::Cell& cell : cells) row.push_back(ToJson(cell));
  }
  table.details.resize(std::min(table.details.size(), table.rows.size()));
  return {{"columns", std::move(columns)},
          {"rows", std::move(rows)},
          {"details", table.details},
          {"notes", table.notes}};
}

// In base 64, no name of the user's can be taken for markup.
std::string PageWith(const Json& data) {
  std::string page = PageTemplate();
  return page.replace(page.find(kDataMark), kDataMark.size(), absl::Base64Escape(Gzip(Dump(data))));
}

}  // namespace stallprof::report
