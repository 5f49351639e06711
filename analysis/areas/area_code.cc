#include "analysis/areas/area_code.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>
#include <limits>

#include "binary/binary.h"
#include "binary/demangle.h"
#include "events/spelling.h"

namespace stallprof::analysis {
namespace {

using profile::Id;
using profile::kNoId;

constexpr std::int64_t kEndOfFile = std::numeric_limits<std::int64_t>::max();

bool IsLike(const std::string& pattern, const std::string& name) {
  return absl::EqualsIgnoreCase(pattern, name) ||
         fnmatch(pattern.c_str(), name.c_str(), FNM_CASEFOLD) == 0;
}

// With or without its module, class or template arguments, or the underscore of a Fortran symbol.
// The body of a parallel region is part of its function.
bool IsFunctionLike(const std::string& pattern, const std::string& name) {
  const std::string own = name.substr(0, name.find("._omp_fn."));
  return IsLike(pattern, own) || IsLike(pattern, name) || IsLike(pattern, own + "_") ||
         IsLike(pattern + "_", own) || IsLike(pattern, std::string(binary::UnqualifiedName(own)));
}

// The name after ENTRY, if the line is such a statement.
std::optional<std::string> EntryNameIn(const std::string& line) {
  const std::vector<std::string> words =
      absl::StrSplit(line.substr(0, line.find('!')), absl::ByAnyChar(" (&"), absl::SkipEmpty());
  if (words.size() < 2 || !absl::EqualsIgnoreCase(words[0], "entry") ||
      !absl::ascii_isalpha(words[1][0])) {
    return std::nullopt;
  }
  return words[1];
}

}  // namespace

bool IsPathLike(const std::string& pattern, const std::string& path) {
  const std::string own = pattern.starts_with("./") ? pattern.substr(2) : pattern;
  const std::string tail = "*/" + own;
  return IsLike(own, path) || IsLike(tail, path) || absl::EndsWithIgnoreCase(path, "/" + own) ||
         (own.ends_with('/') && (IsLike(own + "*", path) || IsLike(tail + "*", path)));
}

AreaCode::AreaCode(const profile::Catalog& catalog) : catalog_(catalog) {}

const SourceText* AreaCode::SourceOf(Id file) {
  const auto [known, is_new] = sources_.try_emplace(file);
  if (is_new && file != kNoId && !binary::IsSystemHeader(catalog_.files[file])) {
    absl::StatusOr<SourceText> source = SourceText::Read(catalog_.files[file]);
    if (source.ok()) known->second = *std::move(source);
  }
  return known->second ? &*known->second : nullptr;
}

// gfortran compiles a procedure with ENTRY statements as one function, `master.N.NAME`. Each entry
// has the lines from its statement to the next one.
const std::vector<AreaCode::Lines>& AreaCode::EntryPoints() {
  if (entry_points_) return *entry_points_;
  std::vector<Lines>& points = entry_points_.emplace();
  for (Id id = 0; id < catalog_.functions.size(); ++id) {
    const profile::Function& function = catalog_.functions[id];
    const std::size_t master = function.name.find("master.");
    if (master == std::string::npos) continue;
    points.push_back({function.name.substr(function.name.find('.', master + 7) + 1), function.file,
                      0, kEndOfFile, id});
    const SourceText* source = SourceOf(function.file);
    std::int64_t last = 0;
    for (const profile::Location& location : catalog_.locations) {
      if (location.function == id && location.file == function.file)
        last = std::max(last, location.line);
    }
    for (std::int64_t line = function.line; source != nullptr && line <= last; ++line) {
      const std::optional<std::string> name =
          source->Line(line) == nullptr ? std::nullopt : EntryNameIn(*source->Line(line));
      if (!name) continue;
      points.back().last = line - 1;
      points.push_back({*name, function.file, line, kEndOfFile, id});
    }
  }
  return points;
}

// From a comment with `stallprof: begin NAME` to one with `stallprof: end NAME`.
const std::vector<AreaCode::Lines>& AreaCode::Tags() {
  if (tags_) return *tags_;
  std::vector<Lines>& tags = tags_.emplace();
  for (Id file = 0; file < catalog_.files.size(); ++file) {
    const SourceText* source = SourceOf(file);
    std::vector<Lines> open;
    for (std::int64_t line = 1; source != nullptr && source->Line(line) != nullptr; ++line) {
      const std::string text = absl::AsciiStrToLower(*source->Line(line));
      const std::size_t mark = text.find("stallprof:");
      if (mark == std::string::npos) continue;
      const std::vector<std::string> words =
          absl::StrSplit(text.substr(mark + 10), absl::ByAnyChar(" *"), absl::SkipEmpty());
      const std::string name = words.size() < 2 || words[1] == "/" ? "" : words[1];
      if (!words.empty() && words[0] == "begin") open.push_back({name, file, line, 0});
      if (words.empty() || words[0] != "end") continue;
      const auto begun = std::find_if(open.rbegin(), open.rend(), [&name](const Lines& lines) {
        return name.empty() || lines.name == name;
      });
      if (begun == open.rend()) continue;
      tags.emplace_back(*begun).last = line;
      open.erase(std::next(begun).base());
    }
    std::ranges::copy(open, std::back_inserter(tags));
    sources_.erase(file);
  }
  return tags;
}

const std::vector<std::string>& AreaCode::Symbols() {
  if (symbols_) return *symbols_;
  std::vector<std::string>& names = symbols_.emplace();
  for (const profile::Function& function : catalog_.functions) names.push_back(function.name);
  for (const profile::Module& module : catalog_.modules) {
    const auto file = binary::Binary::Open({module.path, module.build_id});
    if (!file.ok()) continue;
    for (const binary::ElfSymbol& symbol : (*file)->function_symbols()) {
      names.push_back((*file)->FunctionNameAt(symbol.range.start));
    }
  }
  return names;
}

void AreaCode::Mark(const Lines& lines, std::vector<bool>& marks) const {
  for (std::size_t i = 0; const profile::Location& location : catalog_.locations) {
    const bool is_in_lines =
        location.file == lines.file && location.line >= lines.first && location.line <= lines.last;
    if (is_in_lines && (lines.function == kNoId || lines.function == location.function))
      marks[i] = true;
    ++i;
  }
}

std::string AreaCode::MarkFunction(const Area::Entry& entry, std::vector<bool>& marks) {
  const auto is_like = [&entry](const std::string& name) {
    return IsFunctionLike(entry.text, name);
  };
  std::vector<bool> functions;
  functions.reserve(catalog_.functions.size());
  for (const profile::Function& function : catalog_.functions)
    functions.push_back(is_like(function.name));
  bool is_found = std::ranges::count(functions, true) != 0;
  for (std::size_t i = 0; i < marks.size(); ++i) {
    if (functions[catalog_.locations[i].function]) marks[i] = true;
  }
  // An entry point that leaves by a tail call is on no call path.
  for (const Lines& point : is_found ? std::vector<Lines>() : EntryPoints()) {
    if (!is_like(point.name)) continue;
    Mark(point, marks);
    is_found = true;
  }
  if (is_found || std::ranges::any_of(Symbols(), is_like)) return {};
  return "names no function that was sampled, nor any in the binaries. " +
         events::NearestOr(entry.text, Symbols(), "It may have been renamed, removed or inlined.");
}

std::string AreaCode::MarkFile(const Area::Entry& entry, std::vector<bool>& marks) {
  const std::string& pattern = entry.file.empty() ? entry.text : entry.file;
  const bool has_lines = entry.kind == Area::Entry::Kind::kLines;
  std::vector<std::string> names;
  bool is_found = false;
  for (Id file = 0; file < catalog_.files.size(); ++file) {
    const std::string& path = catalog_.files[file];
    names.push_back(path.substr(path.rfind('/') + 1));
    if (!IsPathLike(pattern, path)) continue;
    Mark({"", file, entry.first, has_lines ? entry.last : kEndOfFile}, marks);
    is_found = true;
  }
  // A program without lines can still be divided by its libraries.
  for (std::size_t i = 0; i < marks.size() && !has_lines; ++i) {
    const Id module = catalog_.functions[catalog_.locations[i].function].module;
    if (module == kNoId || !IsLike(pattern, catalog_.modules[module].name)) continue;
    marks[i] = true;
    is_found = true;
  }
  if (is_found) return {};
  return "names no file that was sampled. " +
         events::NearestOr(pattern.substr(pattern.rfind('/') + 1), names,
                           "It may not have run, or have been built without -g.");
}

std::string AreaCode::MarkLines(const Area::Entry& entry, std::vector<bool>& marks) {
  std::vector<bool> own(marks.size());
  std::string problem = MarkFile(entry, own);
  for (std::size_t i = 0; i < own.size(); ++i) {
    if (!own[i]) continue;
    marks[i] = true;
    const std::string& name = catalog_.functions[catalog_.locations[i].function].name;
    if (entry.function.empty() || IsFunctionLike(entry.function, name)) continue;
    problem =
        fmt::format("has line {} in {}, so the code has moved.", catalog_.locations[i].line, name);
  }
  for (Id file = 0; file < catalog_.files.size(); ++file) {
    const SourceText* source =
        IsPathLike(entry.file, catalog_.files[file]) ? SourceOf(file) : nullptr;
    if (source == nullptr || source->Line(entry.last) != nullptr) continue;
    problem = fmt::format("goes past the file's last line, {}.", source->lines.size());
  }
  if (problem.empty() && std::ranges::count(own, true) == 0) {
    problem = "has no sample in it. Check that the code is still at those lines.";
  }
  return problem;
}

std::string AreaCode::MarkTag(const Area::Entry& entry, std::vector<bool>& marks) {
  std::vector<std::string> names;
  std::optional<std::string> problem;
  for (const Lines& tag : Tags()) {
    names.push_back(tag.name);
    if (!IsLike(entry.text, tag.name)) continue;
    if (tag.last == 0) {
      problem =
          fmt::format("begins at {}:{}, but never ends.", catalog_.files[tag.file], tag.first);
    }
    problem = problem.value_or("");
    Mark(tag, marks);
  }
  return problem.value_or(
      "is in no sampled source that can be read. " +
      events::NearestOr(entry.text, names,
                        "If the sources have moved, set STALLPROF_SOURCE_PATH."));
}

std::vector<bool> AreaCode::Find(const Area& area, std::vector<std::string>& notes) {
  using enum Area::Entry::Kind;
  std::vector<bool> marks(catalog_.locations.size());
  for (const Area::Entry& entry : area.entries) {
    const std::string problem = entry.kind == kFunction ? MarkFunction(entry, marks)
                                : entry.kind == kFile   ? MarkFile(entry, marks)
                                : entry.kind == kLines  ? MarkLines(entry, marks)
                                : entry.kind == kTag    ? MarkTag(entry, marks)
                                                        : "";
    if (!problem.empty()) notes.push_back(entry.Stale(area.name, problem));
  }
  return marks;
}

}  // namespace stallprof::analysis
