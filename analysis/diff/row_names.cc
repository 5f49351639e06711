#include "analysis/diff/row_names.h"

#include <absl/strings/match.h>
#include <absl/strings/str_replace.h>
#include <fmt/format.h>

#include "profile/module_pairs.h"

namespace stallprof::analysis {
namespace {

constexpr const char* kDigits = "0123456789";

// Without " (file:12)", " (lib+0x1f)", " (0x1f)" and " #2".
std::string WithoutPlaces(std::string text) {
  for (std::size_t at = 0; (at = text.find(' ', at)) != std::string::npos;) {
    std::size_t end = at;
    if (text.compare(at, 2, " #") == 0) {
      end = text.find_first_not_of(kDigits, at + 2);
    } else if (const std::size_t close = text.find(')', at);
               text.compare(at, 2, " (") == 0 && close != std::string::npos) {
      const std::string inside = text.substr(at, close - at);
      const bool has_line = inside[inside.find_last_not_of(kDigits)] == ':';
      if (has_line || absl::StrContains(inside, "0x")) end = close + 1;
    }
    if (end == at) {
      ++at;
    } else {
      text.erase(at, end - at);
    }
  }
  return text;
}

// Without the marks of a compiler's copies, as in solve.constprop.0.
std::string WithoutCopyMarks(std::string text) {
  for (const std::string_view mark : {".constprop.", ".isra.", ".part.", ".lto_priv.", ".llvm."}) {
    for (std::size_t at = 0; (at = text.find(mark, at)) != std::string::npos;) {
      const std::size_t end = text.find_first_not_of(kDigits, at + mark.size());
      text.erase(at, end - at);
    }
  }
  return text;
}

}  // namespace

RowNames::RowNames(const ComparedView& view, const profile::Catalog& own,
                   const profile::Catalog& reference)
    : view_(view) {
  constexpr std::size_t kLongestThreadName = 15;
  const profile::ModulePairs pairs = profile::PairModules(own, reference);
  is_rebuilt_ = pairs.is_rebuilt;
  for (profile::Id id = 0; id < own.modules.size(); ++id) {
    if (pairs.partners[id] == profile::kNoId) continue;
    const std::string& old_name = own.modules[id].name;
    const std::string& name = reference.modules[pairs.partners[id]].name;
    if (old_name == name) continue;
    const std::size_t length = view.view == "threads" ? kLongestThreadName : std::string::npos;
    new_names_[old_name.substr(0, length)] = name.substr(0, length);
    for (const char* end : {"+0x", " ."}) new_parts_.emplace_back(old_name + end, name + end);
  }
  if (view.rows != ComparedView::Rows::kPlaces) return;
  for (const profile::Function& function : own.functions) {
    first_lines_[function.name].insert(function.line);
  }
}

std::string RowNames::Text(const Table& table, const std::vector<Cell>& row,
                           const std::string& key) const {
  if (const auto* number = table.Find<std::int64_t>(row, key)) return std::to_string(*number);
  const auto* text = table.Find<std::string>(row, key);
  if (text == nullptr) return key == "rank" ? "0" : "";
  const auto renamed = new_names_.find(*text);
  if (renamed != new_names_.end() && (key == "module" || view_.view == "threads")) {
    return renamed->second;
  }
  return absl::StrReplaceAll(*text, new_parts_);
}

std::int64_t RowNames::LineInFunction(const std::string& function, std::int64_t line) const {
  const auto starts = first_lines_.find(function);
  if (starts == first_lines_.end()) return line;
  const auto next = starts->second.upper_bound(line);
  return next == starts->second.begin() ? line : line - *std::prev(next);
}

RowName RowNames::Of(const Table& table, const std::vector<Cell>& row) const {
  const auto text = [&](const std::string& key) { return Text(table, row, key); };
  std::string name;
  for (std::string_view rest = view_.name; !rest.empty();) {
    const std::size_t end = rest.starts_with('{') ? rest.find('}') + 1 : rest.find('{');
    const std::string piece(rest.substr(0, end));
    name += piece.starts_with('{') ? text(piece.substr(1, piece.size() - 2)) : piece;
    rest.remove_prefix(piece.size());
  }
  const std::string bare = WithoutCopyMarks(WithoutPlaces(name));
  if (table.IndexOf("depth")) return {name, bare};
  const std::string file = text("file");
  const std::string where = text("module") + '\n' + file.substr(file.rfind('/') + 1);
  const auto* line = table.Find<std::int64_t>(row, "line");
  if (view_.rows != ComparedView::Rows::kPlaces) {
    // A structure's site tells it from others of its name.
    const bool has_own_site = view_.view != "io";
    return {name, fmt::format("{}\n{}\n{}", bare, where, has_own_site ? text("site") : ""), bare};
  }
  if (line == nullptr) return {name, bare + '\n' + where};
  // Lines count from their function's start, so that an edit above it does not move them.
  const std::string function = name.substr(0, name.find(", loop at "));
  const std::string thing = WithoutCopyMarks(function) + '\n' + text("kind");
  return {WithoutPlaces(name),
          fmt::format("{}\n{}\n{}", thing, where, LineInFunction(function, *line)),
          view_.view == "lines" ? "" : thing};
}

}  // namespace stallprof::analysis
