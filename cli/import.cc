#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <iostream>

#include "cli/commands.h"
#include "cli/console.h"
#include "report/units.h"

namespace stallprof::cli {
namespace {

using collect::perf_data::ImportResult;

volatile std::sig_atomic_t interrupts = 0;
volatile std::sig_atomic_t ending_signal = 0;

// So that an import that is stopped can remove what it wrote.
void CatchSignals() {
  struct sigaction action {};
  action.sa_flags = SA_RESTART;
  action.sa_handler = [](int number) {
    if (number == SIGINT) {
      interrupts = interrupts + 1;
    } else {
      ending_signal = number;
    }
  };
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction inherited {};
    sigaction(number, nullptr, &inherited);
    if (inherited.sa_handler != SIG_IGN) sigaction(number, &action, nullptr);
  }
  std::signal(SIGXFSZ, SIG_IGN);
}

// Shows progress on a terminal, once the work has taken a second.
absl::StatusOr<ImportResult> ImportWithProgress(const collect::perf_data::ImportRequest& request) {
  ProgressLine line;
  return collect::perf_data::Import(request, [&line](std::optional<double> done) {
    if (done && line.IsDue()) line.Show(fmt::format("importing, {:3.0f}%", 100 * *done));
    // Ctrl-C is the usual way to end `perf record -o - |`, whose last records are yet to come.
    return ending_signal == 0 && interrupts < (done ? 1 : 2);
  });
}

std::string Headline(const ImportResult& result) {
  constexpr std::size_t kMostListed = 6;
  std::vector<std::string> parts;
  for (const ImportResult::Event& event : result.events) {
    if (parts.size() == kMostListed) {
      parts.push_back(fmt::format("those of {} more events", result.events.size() - kMostListed));
      break;
    }
    parts.push_back(fmt::format("{}{} of {}",
                                report::FormatCount(static_cast<std::int64_t>(event.samples)),
                                !parts.empty()       ? ""
                                : event.samples == 1 ? " sample"
                                                     : " samples",
                                event.name));
  }
  const auto lost = static_cast<std::int64_t>(result.lost_samples);
  return fmt::format("Imported {}{}.", fmt::join(parts, ", "),
                     lost == 0 ? "" : "; perf lost " + report::FormatCount(lost));
}

}  // namespace

int Import(const collect::perf_data::ImportRequest& request) {
  CatchSignals();
  const absl::StatusOr<ImportResult> result = ImportWithProgress(request);
  if (!result.ok()) {
    PrintMessage(result.status());
    if (absl::IsCancelled(result.status())) {
      // A shell stops its script only if the command dies of the signal.
      const int number = ending_signal != 0 ? ending_signal : SIGINT;
      std::signal(number, SIG_DFL);
      std::raise(number);
    }
    return kFailure;
  }
  const report::Terminal terminal = TerminalOf(STDOUT_FILENO);
  std::cout << report::Wrap(report::Printable(Headline(*result)), terminal.width, 2);
  report::WriteNotes(result->notes, terminal, std::cout);
  std::cout << "Next: stallprof report "
            << report::Printable(report::ShellQuoted(result->directory)) << '\n';
  return FinishOutput(std::cout, "standard output");
}

}  // namespace stallprof::cli
