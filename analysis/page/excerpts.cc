#include "analysis/page/excerpts.h"

#include <algorithm>
#include <set>

#include "analysis/annotated_source.h"

namespace stallprof::analysis {
namespace {

using profile::Id;
using profile::kNoId;

constexpr std::size_t kMostExcerptBytes = 4'000'000;
constexpr std::size_t kLongestLine = 400;
constexpr std::int64_t kLastLine = SourceText::kMaxBytes;
constexpr std::int64_t kLinesAround = 4;
constexpr std::int64_t kLongestGap = 60;  // Between two sampled lines of a function.

std::map<Id, std::set<std::int64_t>> WantedLines(const PlaceTree& tree) {
  std::map<std::pair<Id, Id>, std::set<std::int64_t>> sampled;  // By file and function.
  for (const PlaceTree::Place& place : tree.places()) {
    if (place.file == kNoId || place.line <= 0 || place.line > kLastLine) continue;
    std::set<std::int64_t>& lines = sampled[{place.file, place.function}];
    lines.insert(place.line);
    const profile::Function& function = tree.functions()[place.function];
    if (function.file == place.file && function.line > 0 && function.line < place.line) {
      lines.insert(function.line);
    }
  }
  std::map<Id, std::set<std::int64_t>> wanted;
  for (const auto& [key, lines] : sampled) {
    for (std::int64_t last = *lines.begin(); const std::int64_t line : lines) {
      const std::int64_t from = line - last <= kLongestGap ? last : line - kLinesAround;
      for (std::int64_t at = from; at <= line + kLinesAround; ++at) wanted[key.first].insert(at);
      last = line;
    }
  }
  return wanted;
}

}  // namespace

std::map<Id, Excerpt> ExcerptsOf(const Selection& selection, const PlaceTree& tree) {
  const std::map<Id, std::set<std::int64_t>> wanted = WantedLines(tree);
  std::map<Id, std::int64_t> weights;
  for (const profile::Total& total : selection.totals()) {
    weights[selection.profile().LocationOf(total.path).file] += total.tally.weight;
  }
  std::vector<Id> files;
  files.reserve(wanted.size());
  for (const auto& [file, lines] : wanted) files.push_back(file);
  std::ranges::stable_sort(files, std::greater(), [&weights](Id file) { return weights[file]; });
  std::map<Id, Excerpt> excerpts;
  std::size_t bytes = 0;
  for (const Id file : files) {
    Excerpt& excerpt = excerpts[file];
    if (bytes > kMostExcerptBytes) {
      excerpt.notes = {
          "This file's text is left out, since costlier files fill the page's 4 MB for source."};
      continue;
    }
    const std::optional<SourceText> source = ReadSource(selection, file, excerpt.notes);
    for (const std::int64_t line : wanted.at(file)) {
      const std::string* text = source ? source->Line(line) : nullptr;
      if (text != nullptr) bytes += (excerpt.lines[line] = text->substr(0, kLongestLine)).size();
    }
  }
  return excerpts;
}

}  // namespace stallprof::analysis
