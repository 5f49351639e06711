#include "cli/console.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <cstring>
#include <iostream>

#include "cli/commands.h"
#include "os/environment.h"
#include "profile/open.h"
#include "report/units.h"

namespace stallprof::cli {
namespace {

std::string BuildProgress(double done, double seconds) {
  constexpr std::size_t kCells = 20;
  constexpr double kTellingPart = 0.05;
  const std::string left =
      done < kTellingPart ? "" : fmt::format("{:.0f} s left", seconds * (1 - done) / done);
  const std::string bar(static_cast<std::size_t>(done * kCells), '#');
  return fmt::format("building the profile {:3.0f}% [{:<{}}] {}", 100 * done, bar, kCells, left);
}

}  // namespace

void PrintMessage(const std::string& message) {
  std::string text;
  const std::vector<std::string> lines = absl::StrSplit(message, '\n');
  for (const std::string& line : lines) {
    text += (text.empty() ? "stallprof: " : "  ") + report::Printable(line) + '\n';
  }
  std::cerr << text;
}

int Fail(const absl::Status& status, int exit_code) {
  PrintMessage(status);
  return exit_code;
}

report::Terminal TerminalOf(int descriptor) {
  constexpr std::size_t kWidthOfFiles = 120;
  constexpr std::size_t kNarrowest = 40;
  const auto variable = [](const char* name) { return os::Variable(name).value_or(""); };
  std::size_t width = 0;
  winsize size{};
  if (!absl::SimpleAtoi(variable("COLUMNS"), &width) || width == 0) {
    width =
        ioctl(descriptor, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : kWidthOfFiles;
  }
  return {std::max(width, kNarrowest),
          isatty(descriptor) != 0 && variable("NO_COLOR").empty() && variable("TERM") != "dumb"};
}

// A job in the background would draw over the shell's prompt.
bool CanRedraw() {
  const pid_t foreground = tcgetpgrp(STDERR_FILENO);
  return isatty(STDERR_FILENO) != 0 && (foreground <= 0 || foreground == getpgrp()) &&
         os::Variable("TERM") != "dumb";
}

void ProgressLine::Show(const std::string& text) {
  // Short of the margin, where it would wrap.
  const std::string line =
      text.empty() ? "" : ("stallprof: " + text).substr(0, TerminalOf(STDERR_FILENO).width - 1);
  if (line == shown_ || !CanRedraw()) return;
  std::cerr << fmt::format("\r{:<{}}\r", line, shown_.size());
  shown_ = line;
}

bool ProgressLine::IsDue() {
  if (seconds() < due_seconds_) return false;
  due_seconds_ = seconds() + 0.2;
  return true;
}

double ProgressLine::seconds() const {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
}

absl::StatusOr<profile::Profile> OpenWithProgress(const std::filesystem::path& path) {
  if (!CanRedraw()) return profile::OpenProfile(path);
  ProgressLine line;
  return profile::OpenProfile(path, [&line](double done) {
    if (line.IsDue()) line.Show(BuildProgress(done, line.seconds()));
  });
}

void PrintCsv(const analysis::Table& table) {
  report::WriteCsv(table, std::cout);
  report::WriteNotes(table.notes, TerminalOf(STDERR_FILENO), std::cerr);
}

void PrintForScripts(const std::string& format, std::string_view view,
                     const std::vector<std::pair<std::string, analysis::Cell>>& head,
                     const analysis::Table& table) {
  format == "csv" ? PrintCsv(table) : report::WriteJson(view, head, table, std::cout);
}

void PrintTable(const analysis::Table& table, std::size_t all_rows) {
  const report::Terminal terminal = TerminalOf(STDOUT_FILENO);
  if (all_rows != 0 || table.notes.empty()) report::WriteText(table, terminal, std::cout);
  if (table.rows.size() < all_rows) {
    std::cout << fmt::format(" ({} of {} rows; --top N shows more)\n", table.rows.size(), all_rows);
  }
  report::WriteNotes(table.notes, terminal, std::cout);
}

int FinishOutput(std::ostream& out, const std::string& name) {
  if (out.flush()) return 0;
  PrintMessage(fmt::format("cannot write to {}: {}.\nChoose a writable place with room.", name,
                           std::strerror(errno)));
  return kFailure;
}

}  // namespace stallprof::cli
