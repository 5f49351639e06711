#include "report/first_screen.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "analysis/summary.h"
#include "report/formats.h"
#include "report/parallel_screen.h"
#include "report/simulated_screen.h"
#include "report/units.h"

namespace stallprof::report {
namespace {

constexpr std::size_t kLongestCommand = 60;

std::string TimeLine(const analysis::FirstScreen& screen) {
  const analysis::ThreadTimes& times = screen.times;
  const double life = times.user + times.kernel + times.blocked;
  return fmt::format("time       {:.0f}% computing, {:.0f}% kernel, {:.0f}% blocked{}",
                     100 * times.user / life, 100 * times.kernel / life, 100 * times.blocked / life,
                     screen.idle_threads == 0
                         ? ""
                         : fmt::format(" (without {})", Counted(screen.idle_threads, "idle thread",
                                                                "idle threads")));
}

std::string MetricsLine(const analysis::FirstScreen& screen, bool is_simulated) {
  std::vector<std::string> parts;
  for (const auto& [metric, figure] : screen.metrics) {
    const std::string value =
        (figure.source == "estimated" ? "~" : "") +
        (*figure.value < 100 ? fmt::format("{:.2f}", *figure.value) : FormatNumber(*figure.value));
    parts.push_back(metric.name == "mflips"
                        ? value + " MFLIP/s"
                        : (metric.name == "ipc" ? "IPC" : metric.name) + " " + value);
  }
  const bool is_scaled = std::ranges::any_of(
      screen.metrics, [](const auto& entry) { return entry.second.multiplexed; });
  return fmt::format("{:<11}{}{}", is_simulated ? "metrics" : "counters", fmt::join(parts, ", "),
                     is_scaled ? " (~ multiplexed)" : "");
}

}  // namespace

std::string Headline(const analysis::Selection& selection) {
  const profile::Catalog& catalog = selection.catalog();
  const analysis::RunFigures figures = analysis::FiguresOf(selection.profile());
  std::vector<std::string> parts = {
      catalog.run.command.empty() ? ""
                                  : Shorten(Printable(catalog.run.command[0]), kLongestCommand),
      (catalog.IsSimulated() ? "simulated in " : "") + FormatSeconds(figures.wall_seconds)};
  if (catalog.run.ranks > 0) parts.push_back(Counted(catalog.run.ranks, "rank", "ranks"));
  if (figures.processes > std::max<std::int64_t>(catalog.run.ranks, 1)) {
    parts.push_back(Counted(figures.processes, "process", "processes"));
  }
  parts.push_back(Counted(std::ssize(catalog.threads), "thread", "threads"));
  parts.push_back(Counted(selection.sum().samples, "sample", "samples"));
  if (selection.event().IsSimulated()) {
    parts.back() = "shares of " + Printable(selection.event().name);
  } else if (selection.event().name != "time" || catalog.events.size() > 1) {
    parts.back() += " of " + Printable(selection.event().name);
  }
  if (figures.overhead && figures.samples > 0) {
    parts.push_back((figures.overhead_is_bound ? "overhead at least " : "overhead about ") +
                    FormatPercent(*figures.overhead));
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

std::vector<std::string> ScreenLines(const analysis::Selection& selection,
                                     const analysis::FirstScreen& screen) {
  std::vector<std::string> lines;
  if (screen.parallel) {
    lines = ParallelLines(*screen.parallel);
  } else if (screen.times.user + screen.times.kernel > 0 && selection.catalog().HasClocks()) {
    lines.push_back(TimeLine(screen));
  }
  const std::string exact = ExactLine(selection);
  if (!exact.empty()) lines.push_back(exact);
  if (!screen.metrics.empty()) lines.push_back(MetricsLine(screen, !exact.empty()));
  if (selection.sum().samples > 0 && selection.event().counts_time && screen.unknown_share < 1) {
    lines.push_back(
        fmt::format("CPU        {:.0f}% waiting for data, {:.0f}% not waiting, {:.0f}% unknown",
                    100 * std::max(1 - screen.no_wait_share - screen.unknown_share, 0.0),
                    100 * screen.no_wait_share, 100 * screen.unknown_share));
  }
  return lines;
}

void WriteFirstScreen(const analysis::Selection& selection, const std::string& profile_name,
                      const Terminal& terminal, std::ostream& out) {
  const analysis::FirstScreen screen = analysis::MakeFirstScreen(selection);
  const auto say = [&](const std::string& text, std::size_t indent = 0) {
    out << Wrap(text, terminal.width, indent);
  };
  say("stallprof: " + Headline(selection), 11);
  for (const std::string& line : ScreenLines(selection, screen)) say(line, 11);
  if (selection.sum().samples > 0) {
    if (!screen.data.rows.empty()) WriteText(screen.data, terminal, out << '\n');
    if (!screen.code.rows.empty()) WriteText(screen.code, terminal, out << '\n');
  }
  WriteSimulatedTables(selection, terminal, out);
  if (!screen.mpi.rows.empty()) WriteText(screen.mpi, terminal, out << '\n');
  if (!screen.regions.rows.empty()) WriteText(screen.regions, terminal, out << '\n');
  out << '\n';
  WriteNotes(analysis::GeneralNotes(selection), terminal, out);
  WriteNotes(screen.notes, terminal, out);
  for (const analysis::Advice& advice : screen.findings) {
    out << '\n';
    say(Printable(analysis::SentencesOf(advice)));
  }
  if (!screen.findings.empty()) out << '\n';
  out << fmt::format("More: stallprof report {0} --view {1}\n      stallprof view {0}\n",
                     Printable(ShellQuoted(profile_name)),
                     !screen.findings.empty()            ? screen.findings[0].view
                     : selection.catalog().IsSimulated() ? "cache"
                                                         : "tree");
}

}  // namespace stallprof::report
