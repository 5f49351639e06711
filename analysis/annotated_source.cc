#include "analysis/annotated_source.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "analysis/loop_costs.h"
#include "analysis/source_text.h"

namespace stallprof::analysis {
namespace {

using profile::Id;
using profile::kNoId;
using Type = Column::Type;

constexpr std::int64_t kContextLines = 4;
constexpr std::size_t kMostFiles = 16;

// Copies in several modules, and the instances of a template, have their source in common.
const profile::Function* TheFunction(const Selection& selection) {
  const profile::Function* found = nullptr;
  for (Id id = 0; id < selection.functions().size(); ++id) {
    const profile::Function& function = selection.catalog().functions[id];
    if (!selection.functions()[id]) continue;
    if (found != nullptr && (found->file != function.file || found->line != function.line)) {
      return nullptr;
    }
    found = &function;
  }
  return found != nullptr && found->file != kNoId ? found : nullptr;
}

struct LineCost {
  std::int64_t self_weight = 0;  // With what was inlined there.
  std::int64_t total_weight = 0;
  Stalls stalls;
};

// By file and line. A sample goes to the innermost call of the function on its path.
std::map<Id, std::map<std::int64_t, LineCost>> LineCosts(const Selection& selection) {
  std::map<Id, std::map<std::int64_t, LineCost>> costs;
  for (const profile::Total& total : selection.totals()) {
    bool is_own_code = true;
    Id path = total.path;
    for (; !selection.functions()[selection.profile().LocationOf(path).function];
         path = selection.catalog().paths[path].parent) {
      is_own_code &= selection.profile().LocationOf(path).inlined;
    }
    const profile::Location& location = selection.profile().LocationOf(path);
    const bool has_line = location.file != kNoId && location.line > 0;
    LineCost& cost = has_line ? costs[location.file][location.line] : costs[kNoId][0];
    cost.self_weight += is_own_code ? total.tally.weight : 0;
    cost.total_weight += total.tally.weight;
    cost.stalls.Add(selection, total);
  }
  return costs;
}

std::vector<Cell> SourceRow(const Selection& selection, const LineCost* cost, Cell line,
                            Cell text) {
  if (cost == nullptr) return {{}, {}, {}, {}, std::move(line), std::move(text)};
  const auto share = [&selection](std::int64_t weight) {
    return weight == 0 ? Cell() : Cell(selection.Share(static_cast<double>(weight)));
  };
  const bool waits = cost->stalls.share() >= 0.001;
  return {share(cost->self_weight),
          share(cost->total_weight),
          waits ? Cell(cost->stalls.share()) : Cell(),
          waits ? Cell(ShortName(selection.catalog().buckets[cost->stalls.Bucket()])) : Cell(),
          std::move(line),
          std::move(text)};
}

// As far as that shows without parsing. It only keeps the next function out of the context.
bool EndsFunction(const std::string& line) {
  const std::string words = absl::AsciiStrToLower(absl::StripLeadingAsciiWhitespace(line));
  return line.starts_with('}') || words == "end" || words.starts_with("end subroutine") ||
         words.starts_with("end function");
}

void AddFile(const Selection& selection, const profile::Function& function, Id file,
             const std::map<std::int64_t, LineCost>& costs, Table& table) {
  const std::optional<SourceText> source = ReadSource(selection, file, table.notes);
  std::set<std::int64_t> shown;
  const std::int64_t last_costly = costs.rbegin()->first;
  const auto show = [&](std::int64_t line, std::int64_t before) {
    shown.insert(line);
    if (!source || source->Line(line) == nullptr) return;
    for (std::int64_t near = line - before; near <= line + kContextLines; ++near) {
      if (source->Line(near) == nullptr) continue;
      shown.insert(near);
      if (near >= last_costly && EndsFunction(*source->Line(near))) break;
    }
  };
  const bool starts_here = file == function.file && function.line > 0;
  if (starts_here && source) show(function.line, 0);
  for (const auto& [line, cost] : costs) {
    show(line, starts_here && line >= function.line ? std::min(kContextLines, line - function.line)
                                                    : kContextLines);
  }
  table.rows.push_back(SourceRow(selection, nullptr, {}, selection.catalog().files[file] + ":"));
  std::int64_t previous = *shown.begin();
  for (const std::int64_t line : shown) {
    if (source && line - std::exchange(previous, line) > 1) {
      table.rows.push_back(SourceRow(selection, nullptr, {}, "..."));
    }
    const auto cost = costs.find(line);
    const std::string* text = source ? source->Line(line) : nullptr;
    table.rows.push_back(SourceRow(selection, cost == costs.end() ? nullptr : &cost->second, line,
                                   text == nullptr ? Cell() : Cell(*text)));
  }
}

}  // namespace

std::optional<SourceText> ReadSource(const Selection& selection, Id file,
                                     std::vector<std::string>& notes) {
  absl::StatusOr<SourceText> source = SourceText::Read(selection.catalog().files[file]);
  if (!source.ok()) {
    notes.emplace_back(source.status().message());
    return std::nullopt;
  }
  // A file in the current directory may share no more than its name with the right one.
  const std::string& built = selection.catalog().files[file];
  if (source->path != built && source->path.starts_with("./")) {
    notes.push_back(fmt::format("{} is not there, so the text is from {}.", built, source->path));
  }
  const profile::Run& run = selection.catalog().run;
  if (!run.imported && source->modified_unix_ns > run.start_unix_ns) {
    notes.push_back(fmt::format("{} was saved after the run began, so its lines may have moved.",
                                source->path));
  }
  return *std::move(source);
}

std::optional<Table> AnnotatedSource(const Selection& selection) {
  const profile::Function* function = TheFunction(selection);
  if (function == nullptr || selection.totals().empty()) return std::nullopt;
  Table table{{{"self", Type::kShare},
               {"total", Type::kShare},
               {"stalled", Type::kShare},
               {"on", Type::kText},
               {"line", Type::kCount},
               {"source", Type::kSource}}};
  std::size_t files = 0;
  for (const auto& [file, costs] : LineCosts(selection)) {
    if (file == kNoId) {
      table.rows.push_back(SourceRow(selection, &costs.at(0), {}, "(code that has no line)"));
    } else if (++files <= kMostFiles) {
      AddFile(selection, *function, file, costs, table);
    } else if (files == kMostFiles + 1) {
      table.notes.push_back(fmt::format("Only {} files are shown; JSON has all.", kMostFiles));
    }
  }
  table.notes.push_back(fmt::format(
      "These are lines of {}. Self includes what was inlined there, and total what was called.",
      function->name));
  return table;
}

void AddSourceText(const Selection& selection, Table& lines) {
  const profile::Function* function = TheFunction(selection);
  const std::optional<SourceText> source =
      function == nullptr ? std::nullopt : ReadSource(selection, function->file, lines.notes);
  const std::size_t file = *lines.IndexOf("file");
  const std::size_t line = *lines.IndexOf("line");
  lines.columns.push_back({"text", Type::kSource, false});
  for (std::vector<Cell>& row : lines.rows) {
    const auto* number = std::get_if<std::int64_t>(&row[line]);
    const bool is_known =
        source && number != nullptr && row[file] == selection.FileCell(function->file);
    const std::string* text = is_known ? source->Line(*number) : nullptr;
    row.push_back(text == nullptr ? Cell() : Cell(*text));
  }
}

}  // namespace stallprof::analysis
