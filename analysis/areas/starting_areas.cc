#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "analysis/amounts.h"
#include "analysis/areas/areas_view.h"
#include "analysis/call_tree.h"
#include "analysis/calls.h"

namespace stallprof::analysis {
namespace {

using profile::Id;
using profile::kNoId;

// As a TOML string.
std::string TomlText(const std::string& text) {
  std::string quoted = "\"";
  for (const char letter : text) {
    if (letter == '"' || letter == '\\') quoted += '\\';
    quoted += absl::ascii_iscntrl(letter) ? '?' : letter;
  }
  return quoted + '"';
}

struct Callee {
  int depth;
  double weight = 0;
  Id caller = kNoId;
};

}  // namespace

void WriteStartingAreas(const Selection& selection, int depth, std::ostream& out) {
  constexpr double kLeastShare = 0.01;
  constexpr std::size_t kLongestName = 2000;  // A line of a TOML file has a limit.
  const profile::Catalog& catalog = selection.catalog();
  const profile::Profile& profile = selection.profile();
  const auto is_own = [&](Id path) {
    return profile.FunctionOf(path).module != kNoId &&
           !IsRuntime(catalog, profile.LocationOf(path)) &&
           profile.FunctionOf(path).name != "_start";
  };
  std::map<Id, Callee> callees;
  for (const auto& [leaf, tally] : TalliesByPath(selection)) {
    std::vector<Id> functions;  // Innermost first.
    for (Id path = leaf; path != kNoId; path = catalog.paths[path].parent) {
      const Id function = profile.LocationOf(path).function;
      if (is_own(path) || (!selection.functions().empty() && selection.functions()[function])) {
        functions.push_back(function);
      }
    }
    while (!functions.empty() && !selection.functions().empty() &&
           !selection.functions()[functions.back()]) {
      functions.pop_back();
    }
    std::set<Id> seen;
    Id caller = kNoId;
    for (auto at = functions.rbegin(); at != functions.rend(); caller = *at++) {
      if (!seen.insert(*at).second) continue;
      const int own = static_cast<int>(seen.size()) - 1;
      Callee& callee = callees.try_emplace(*at, Callee{own, 0, caller}).first->second;
      if (own < callee.depth) callee = {own, callee.weight, caller};
      callee.weight += static_cast<double>(tally.weight);
    }
  }
  std::vector<std::pair<Id, Callee>> order(callees.begin(), callees.end());
  std::ranges::stable_sort(order, {}, [](const auto& entry) {
    return std::pair(entry.second.depth, -entry.second.weight);
  });
  out << "# Areas for `stallprof report --areas FILE`. Rename, join or remove them as you like.\n"
         "# An area has what its code calls, too. Beside functions, it can have files, lines, "
         "tags,\n"
         "# units and paths.\n";
  std::set<std::string> names;
  for (const auto& [id, callee] : order) {
    const double share = selection.Share(callee.weight);
    const profile::Function& function = catalog.functions[id];
    if (callee.depth > depth || share < kLeastShare || function.name.size() > kLongestName ||
        !names.insert(absl::AsciiStrToLower(function.name)).second) {
      continue;
    }
    std::string comment = FormatPercent(share);
    if (function.file != kNoId)
      comment += fmt::format(", {}:{}", catalog.files[function.file], function.line);
    if (callee.caller != kNoId)
      comment += ", called by " + catalog.functions[callee.caller].name.substr(0, 200);
    std::replace_if(
        comment.begin(), comment.end(), [](char letter) { return !absl::ascii_isprint(letter); },
        '?');
    out << fmt::format("\n# {0}\n[{1}]\nfunctions = [{1}]\n", comment, TomlText(function.name));
  }
}

}  // namespace stallprof::analysis
