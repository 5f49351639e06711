#include "events/spelling.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <functional>
#include <map>
#include <numeric>
#include <set>

namespace stallprof::events {
namespace {

std::string Fold(std::string_view name) {
  std::string folded(name);
  for (char& letter : folded) {
    letter = letter == '_' ? '-' : letter == '.' ? ':' : absl::ascii_tolower(letter);
  }
  return folded;
}

std::size_t EditDistance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t i = 1; i < row.size(); ++i) {
      const std::size_t replaced = diagonal + (letter == to[i - 1] ? 0 : 1);
      diagonal = row[i];
      row[i] = std::min({replaced, row[i] + 1, row[i - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

std::vector<std::string> NearestNames(std::string_view typed,
                                      const std::vector<std::string>& names) {
  constexpr std::size_t kLongestName = 256;
  const std::string wanted = Fold(typed.substr(0, kLongestName));
  std::multimap<std::size_t, std::string> by_distance;
  std::set<std::string> seen;
  for (const std::string& name : names) {
    const std::string folded = Fold(name);
    const std::size_t distance = EditDistance(wanted, folded);
    const bool is_part = wanted.size() >= 3 && folded.find(wanted) != std::string::npos;
    if ((distance <= 1 + wanted.size() / 3 || is_part) && seen.insert(folded).second) {
      by_distance.emplace(distance, name);
    }
  }
  std::vector<std::string> nearest;
  for (const auto& [distance, name] : by_distance) {
    if (nearest.size() < 3) nearest.push_back(name);
  }
  return nearest;
}

std::string NearestOr(std::string_view name, const std::vector<std::string>& known,
                      std::string_view advice) {
  const std::vector<std::string> nearest = NearestNames(name, known);
  return nearest.empty() ? std::string(advice)
                         : fmt::format("The nearest names are: {}.", fmt::join(nearest, ", "));
}

bool MarkMatches(const std::string& pattern, const std::vector<std::string>& names,
                 bool allow_parts, std::vector<bool>& marks) {
  const std::array<std::function<bool(const std::string&)>, 4> tests = {
      [&](const std::string& name) { return name == pattern; },
      [&](const std::string& name) { return absl::EqualsIgnoreCase(name, pattern); },
      [&](const std::string& name) { return fnmatch(pattern.c_str(), name.c_str(), 0) == 0; },
      [&](const std::string& name) { return allow_parts && absl::StrContains(name, pattern); }};
  return std::ranges::any_of(tests, [&](const auto& test) {
    bool found = false;
    for (std::size_t i = 0; i < names.size(); ++i) {
      if (test(names[i])) found = marks[i] = true;
    }
    return found;
  });
}

}  // namespace stallprof::events
