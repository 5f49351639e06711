#include "analysis/amounts.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace stallprof::analysis {

std::string FormatCount(std::int64_t count) { return fmt::format("{}", fmt::group_digits(count)); }

std::string FormatBytes(double bytes) {
  constexpr std::array kUnits = {"B", "kB", "MB", "GB", "TB", "PB"};
  std::size_t unit = 0;
  for (; bytes >= 999.5 && unit + 1 < kUnits.size(); ++unit) bytes /= 1000;
  return fmt::format("{:.{}f} {}", bytes, unit > 0 && bytes < 9.95 ? 1 : 0, kUnits[unit]);
}

std::string FormatSeconds(double seconds) {
  if (seconds > 0 && seconds < 0.0009995) return fmt::format("{:.3g} µs", 1e6 * seconds);
  return fmt::format("{:.{}f} s", seconds, seconds < 1 ? 3 : seconds < 10 ? 2 : 1);
}

std::string FormatPercent(double share) {
  return fmt::format("{:.{}f}%", 100 * share, share > 0 && share < 0.0995 ? 1 : 0);
}

std::string Counted(std::int64_t count, std::string_view one, std::string_view many) {
  return fmt::format("{} {}", FormatCount(count), count == 1 ? one : many);
}

std::string ShellQuoted(const std::string& word) {
  const bool is_plain = !word.empty() && std::ranges::all_of(word, [](char letter) {
    return absl::ascii_isalnum(letter) ||
           std::string_view("_-+./=:@,").find(letter) != std::string::npos;
  });
  return is_plain ? word : "'" + absl::StrReplaceAll(word, {{"'", "'\\''"}}) + "'";
}

}  // namespace stallprof::analysis
