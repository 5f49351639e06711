#include "analysis/areas/area.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "events/toml_file.h"

namespace stallprof::analysis {
namespace {

using events::TomlField;
using EntryKind = Area::Entry::Kind;

constexpr std::size_t kMostAreas = 1000;

// As in "scf.f90:120-180", or with " in fock" after it.
bool ParseLines(Area::Entry& entry) {
  const std::pair<std::string, std::string> halves =
      absl::StrSplit(entry.text, absl::MaxSplits(" in ", 1));
  const std::size_t colon = halves.first.rfind(':');
  if (colon == std::string::npos || colon == 0) return false;
  entry.file = std::string(absl::StripAsciiWhitespace(halves.first.substr(0, colon)));
  entry.function = std::string(absl::StripAsciiWhitespace(halves.second));
  const std::vector<std::string> ends = absl::StrSplit(
      absl::StrReplaceAll(halves.first.substr(colon + 1), {{"–", "-"}}), absl::MaxSplits('-', 1));
  return absl::SimpleAtoi(ends.front(), &entry.first) &&
         absl::SimpleAtoi(ends.back(), &entry.last) && entry.first >= 1 &&
         entry.first <= entry.last;
}

void AddEntries(events::TomlFile& file, const std::string& path, const TomlField& field,
                Area& area) {
  const std::vector<std::string> keys = {"functions", "files", "lines", "tags", "units", "paths"};
  auto key = std::ranges::find(keys, field.name);
  if (key == keys.end()) key = std::ranges::find(keys, field.name + "s");
  if (key == keys.end()) return file.UnknownKey(field, keys);
  for (const TomlField& item :
       field.type == TomlField::Type::kList ? field.inner : std::vector{field}) {
    Area::Entry entry{static_cast<EntryKind>(key - keys.begin()), "",
                      fmt::format("{}:{}", path, item.line)};
    if (entry.kind == EntryKind::kUnit) {
      entry.text =
          item.type == TomlField::Type::kNumber ? fmt::format("{}", *item.number) : item.text;
      if (!absl::SimpleAtoi(entry.text, &entry.first))
        file.WrongType(item, "whole numbers", "units = [6, 9]");
    } else {
      entry.text = file.Text(item);
    }
    if (entry.text.empty()) file.Fail(item.line, "an entry is empty", "Fill it in, or remove it.");
    if (entry.kind == EntryKind::kLines && !ParseLines(entry)) {
      file.Fail(item.line, fmt::format("'{}' is not a range of lines", entry.text),
                "Write it like this: \"scf.f90:120-180\", or \"scf.f90:120-180 in fock\".");
    }
    area.entries.push_back(std::move(entry));
  }
}

}  // namespace

absl::StatusOr<std::vector<Area>> ReadAreas(const std::vector<std::string>& paths) {
  std::vector<Area> areas;
  for (const std::string& path : paths) {
    events::TomlFile file(path, "areas file", "--areas gave");
    std::vector<TomlField> tables;
    for (const TomlField& table : file.Parse()) {
      // [areas.NAME] is as good as [NAME].
      const bool is_list = (table.name == "areas" || table.name == "area") &&
                           !table.inner.empty() && table.type == TomlField::Type::kTable &&
                           table.inner[0].type == TomlField::Type::kTable;
      std::ranges::copy(is_list ? file.Section(table) : std::vector{table},
                        std::back_inserter(tables));
    }
    if (tables.empty()) {
      file.Fail(1, "the file has no area",
                "Begin one with [NAME], and under it functions = [\"solve\"].");
    }
    for (const TomlField& table : tables) {
      if (table.type != TomlField::Type::kTable) {
        file.Fail(table.line, fmt::format("'{}' is not under an area's name", table.name),
                  "Begin each area with its name in single brackets, as in [solver].");
        continue;
      }
      auto area = std::ranges::find_if(areas, [&table](const Area& known) {
        return absl::EqualsIgnoreCase(known.name, table.name);
      });
      if (area == areas.end()) area = areas.insert(area, {table.spelling});
      for (const TomlField& field : file.Section(table)) AddEntries(file, path, field, *area);
      if (area->entries.empty()) {
        file.Fail(table.line, fmt::format("the area '{}' has nothing in it", table.spelling),
                  "Give it functions, files, lines, tags, units or paths.");
      }
      if (areas.size() > kMostAreas) {
        file.Fail(table.line, fmt::format("there are more than {} areas", kMostAreas),
                  "Join some.");
      }
      if (!file.status().ok()) break;
    }
    if (!file.status().ok()) return file.status();
  }
  return areas;
}

}  // namespace stallprof::analysis
