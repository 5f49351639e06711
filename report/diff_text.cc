#include "report/diff_text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "analysis/counts.h"
#include "report/units.h"

namespace stallprof::report {
namespace {

std::string RunLine(const analysis::ComparedRun& run) {
  const profile::Run& about = run.profile.catalog().run;
  constexpr std::size_t kLongestWords = 50;
  return fmt::format(
      "{}: {}, {}{}{}", run.name,
      Shorten(Printable(fmt::format("{}", fmt::join(about.command, " "))), kLongestWords),
      FormatSeconds(analysis::Seconds(about.wall_ns)),
      about.ranks == 0 ? "" : ", " + Counted(about.ranks, "rank", "ranks"),
      run.repeats.empty() ? "" : fmt::format(", mean of {} runs", run.repeats.size()));
}

}  // namespace

std::string ChangeText(const analysis::Change& change, analysis::Column::Type unit) {
  using enum analysis::Column::Type;
  const auto text = unit == kSeconds ? FormatSeconds : unit == kBytes ? FormatBytes : FormatNumber;
  const std::optional<double> relative = change.Relative();
  return fmt::format("from {} to {}{}", text(change.before.value_or(0)),
                     text(change.after.value_or(0)),
                     relative ? " (" + FormatChange(*relative) + ")" : "");
}

std::vector<std::string> DiffLines(const analysis::ComparedRun& before,
                                   const analysis::ComparedRun& after,
                                   const analysis::Difference& difference) {
  std::vector<std::string> lines = {"before  " + RunLine(before), "after   " + RunLine(after)};
  if (difference.total) {
    lines.push_back(fmt::format("total   {} {}, {} the error",
                                difference.event == "time" ? "CPU time" : difference.event,
                                ChangeText(*difference.total, difference.unit),
                                difference.total->is_significant ? "beyond" : "within"));
  }
  if (difference.table.rows.empty()) return lines;
  lines.push_back(
      fmt::format("rows    {}: {} by more than the error", difference.measure,
                  difference.marked.empty()
                      ? "none changed"
                      : FormatCount(std::ssize(difference.marked)) + " (marked *) changed"));
  return lines;
}

}  // namespace stallprof::report
