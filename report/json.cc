#include "analysis/summary.h"
#include "report/formats.h"
#include "report/json_values.h"

namespace stallprof::report {
namespace {

constexpr int kSchema = 1;

Json RunJson(const profile::Profile& profile) {
  const profile::Catalog& catalog = profile.catalog();
  const analysis::RunFigures figures = analysis::FiguresOf(profile);
  Json events = Json::array();
  for (std::size_t i = 0; i < catalog.events.size(); ++i) {
    const profile::Event& event = catalog.events[i];
    events.push_back({{"name", event.name},
                      {"source", event.source},
                      {"samples", figures.samples_by_event[i]},
                      {"unit", event.counts_time ? "seconds" : "events"}});
  }
  return {{"command", catalog.run.command},
          {"simulated", std::ranges::any_of(catalog.events, &profile::Event::IsSimulated)},
          {"ranks", catalog.run.ranks},
          {"processes", figures.processes},
          {"threads", catalog.threads.size()},
          {"samples", figures.samples},
          {"lost", catalog.run.lost_samples},
          {"wall_seconds", figures.wall_seconds},
          {"complete_stacks", ToJson(analysis::OrNull(figures.complete_stacks))},
          {"overhead", ToJson(analysis::OrNull(figures.overhead))},
          {"events", events}};
}

// Row by row, so that a large tree is never held twice.
void WriteRowsAndNotes(const analysis::Table& table, std::ostream& out) {
  out << R"("rows":[)";
  const char* separator = "\n";
  for (const std::vector<analysis::Cell>& cells : table.rows) {
    Json row;
    for (std::size_t i = 0; i < cells.size(); ++i) row[table.columns[i].key] = ToJson(cells[i]);
    out << std::exchange(separator, ",\n") << Dump(row);
  }
  out << "],\n"
      << R"("notes":)" << Dump(table.notes) << "}\n";
}

void WriteHead(std::string_view view, const char* key, std::string_view value, std::ostream& out) {
  out << R"({"schema":)" << kSchema << R"(,"view":)" << Dump(view) << ',' << Dump(key) << ':'
      << Dump(value) << ",\n";
}

}  // namespace

Json ToJson(const analysis::Cell& cell) {
  return std::visit(
      []<typename Value>(const Value& value) {
        if constexpr (std::is_same_v<Value, std::monostate>) {
          return Json();
        } else {
          return Json(value);
        }
      },
      cell);
}

std::string Dump(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

void WriteJson(std::string_view view, const analysis::Table& table,
               const analysis::Selection& selection, std::ostream& out) {
  WriteHead(view, "event", selection.event().name, out);
  out << R"("run":)" << Dump(RunJson(selection.profile())) << ",\n";
  WriteRowsAndNotes(table, out);
}

void WriteDiffJson(std::string_view view, const analysis::Difference& difference,
                   const profile::Profile& before, const profile::Profile& after,
                   std::ostream& out) {
  WriteHead(view, "event", difference.event, out);
  Json total;
  if (const std::optional<analysis::Change>& sum = difference.total) {
    total = {{"before", ToJson(analysis::OrNull(sum->before))},
             {"after", ToJson(analysis::OrNull(sum->after))},
             {"change", ToJson(analysis::OrNull(sum->Relative()))},
             {"significant", sum->is_significant}};
  }
  out << R"("baseline":)" << Dump(RunJson(before)) << ",\n"
      << R"("run":)" << Dump(RunJson(after)) << ",\n"
      << R"("measure":)" << Dump(difference.measure) << R"(,"total":)" << Dump(total) << ",\n";
  WriteRowsAndNotes(difference.table, out);
}

void WriteJson(std::string_view view,
               const std::vector<std::pair<std::string, analysis::Cell>>& head,
               const analysis::Table& table, std::ostream& out) {
  out << R"({"schema":)" << kSchema << R"(,"view":)" << Dump(view) << ',';
  for (const auto& [key, value] : head) out << Dump(key) << ':' << Dump(ToJson(value)) << ',';
  WriteRowsAndNotes(table, out << '\n');
}

}  // namespace stallprof::report
