#include "report/units.h"

#include <absl/strings/str_split.h>
#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>

namespace stallprof::report {
namespace {

bool IsContinuation(char byte) { return (static_cast<unsigned char>(byte) & 0xc0) == 0x80; }

// Where character number `count` begins.
std::size_t Offset(std::string_view text, std::size_t count) {
  std::size_t at = 0;
  for (; at < text.size(); ++at) {
    if (!IsContinuation(text[at]) && count-- == 0) break;
  }
  return at;
}

}  // namespace

std::string FormatNumber(double number) {
  const bool is_large = std::abs(number) >= 1000 && std::abs(number) < 1e18;
  return is_large ? FormatCount(std::llround(number)) : fmt::format("{:.4g}", number);
}

std::string FormatChange(double change) { return fmt::format("{:+.0f}%", 100 * change); }

std::string ProcessName(const profile::Process& process) {
  return Printable(fmt::format(
      "{}{} (pid {} on {})", process.rank ? fmt::format("rank {}: ", *process.rank) : "",
      process.program.substr(process.program.rfind('/') + 1), process.pid, process.host));
}

std::string ThreadName(const profile::Thread& thread) {
  return Printable(
      fmt::format("{} (tid {})", thread.name.empty() ? "thread" : thread.name, thread.tid));
}

std::string Printable(std::string_view text) {
  std::string printable;
  while (!text.empty()) {
    const auto first = static_cast<unsigned char>(text[0]);
    const std::size_t length = first < 0x80 ? 1 : std::countl_one(first);
    const std::string_view character = text.substr(0, length);
    const bool is_whole =
        first < 0x80 || (first >= 0xc2 && first <= 0xf4 && character.size() == length &&
                         std::ranges::all_of(character.substr(1), IsContinuation));
    const bool is_control =
        first < 0x20 || first == 0x7f ||
        (is_whole && first == 0xc2 && static_cast<unsigned char>(text[1]) < 0xa0);
    printable += is_whole && !is_control ? character : "?";
    text.remove_prefix(is_whole ? length : 1);
  }
  return printable;
}

std::size_t Width(std::string_view printable) {
  return printable.size() - std::ranges::count_if(printable, IsContinuation);
}

std::string Shorten(std::string_view printable, std::size_t width) {
  const std::size_t whole = Width(printable);
  if (whole <= width || width == 0) return std::string(printable);
  const std::size_t tail = (width - 1) / 3;
  return fmt::format("{}…{}", printable.substr(0, Offset(printable, width - 1 - tail)),
                     printable.substr(Offset(printable, whole - tail)));
}

std::string ShortenPath(std::string_view printable, std::size_t width) {
  if (Width(printable) <= width) return std::string(printable);
  constexpr std::string_view kCalledBy = " < ";
  const std::size_t room = width - std::min(width, kCalledBy.size() + 1);
  const std::size_t end = printable.rfind(kCalledBy, Offset(printable, room));
  return end == printable.npos ? Shorten(printable.substr(0, printable.find(kCalledBy)), width)
                               : fmt::format("{}{}…", printable.substr(0, end), kCalledBy);
}

std::vector<std::string> Pieces(std::string_view printable, std::size_t width, std::size_t most) {
  std::vector<std::string> pieces;
  while (width > 1 && Width(printable) > width) {
    const bool is_last = pieces.size() + 1 == most;
    const std::size_t end = Offset(printable, is_last ? width - 1 : width);
    pieces.push_back(std::string(printable.substr(0, end)) + (is_last ? "…" : ""));
    if (is_last) return pieces;
    printable.remove_prefix(end);
  }
  pieces.emplace_back(printable);
  return pieces;
}

std::string Wrap(std::string_view printable, std::size_t width, std::size_t indent) {
  std::string text;
  std::size_t column = 0;
  const std::vector<std::string> words = absl::StrSplit(std::string(printable), ' ');
  for (const std::string& word : words) {
    if (column > indent && column + 1 + Width(word) > width) {
      text += '\n' + std::string(indent, ' ');
      column = indent;
    } else if (!text.empty()) {
      text += ' ';
      ++column;
    }
    text += word;
    column += Width(word);
  }
  return text + '\n';
}

}  // namespace stallprof::report
