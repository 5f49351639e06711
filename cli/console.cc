#include "cli/console.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <cstring>
#include <fstream>
#include <iostream>

#include "cli/commands.h"
#include "collect/job.h"
#include "profile/open.h"
#include "recording/file.h"
#include "report/units.h"

namespace stallprof::cli {
namespace {

// Always of one length, so that it covers the last, and short of the margin, where it would wrap.
std::string ProgressLine(double done, double seconds, std::size_t width) {
  constexpr std::size_t kCells = 20;
  constexpr double kTellingPart = 0.05;
  const std::string left =
      done < kTellingPart ? "" : fmt::format("{:.0f} s left", seconds * (1 - done) / done);
  const std::string bar(static_cast<std::size_t>(done * kCells), '#');
  return fmt::format("stallprof: building the profile {:3.0f}% [{:<{}}] {:<14}", 100 * done, bar,
                     kCells, left)
      .substr(0, width - 1);
}

bool HoldsMeasurements(const std::string& path) {
  if (std::error_code ignored; !std::filesystem::is_regular_file(path, ignored)) return false;
  std::string start(16, ' ');
  std::ifstream(path).read(start.data(), std::ssize(start));
  return start.starts_with("SQLite format 3") || start.starts_with(recording::kFileMagic.data());
}

}  // namespace

void PrintError(const std::string& message) {
  std::string text;
  const std::vector<std::string> lines = absl::StrSplit(message, '\n');
  for (const std::string& line : lines) {
    text += (text.empty() ? "stallprof: " : "  ") + report::Printable(line) + '\n';
  }
  std::cerr << text;
}

int Fail(const absl::Status& status, int exit_code) {
  PrintError(status);
  return exit_code;
}

report::Terminal TerminalOf(int descriptor) {
  constexpr std::size_t kWidthOfFiles = 120;
  constexpr std::size_t kNarrowest = 40;
  const auto variable = [](const char* name) {
    return collect::ProcessEnvironment(name).value_or("");
  };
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
         collect::ProcessEnvironment("TERM") != "dumb";
}

absl::StatusOr<profile::Profile> OpenWithProgress(const std::filesystem::path& path) {
  if (!CanRedraw()) return profile::OpenProfile(path);
  using Clock = std::chrono::steady_clock;
  const Clock::time_point start = Clock::now();
  Clock::time_point next = start + std::chrono::seconds(1);
  std::size_t shown = 0;
  absl::StatusOr<profile::Profile> profile = profile::OpenProfile(path, [&](double done) {
    const Clock::time_point now = Clock::now();
    if (now < next) return;
    next = now + std::chrono::milliseconds(200);
    const std::string line = ProgressLine(done, std::chrono::duration<double>(now - start).count(),
                                          TerminalOf(STDERR_FILENO).width);
    shown = line.size();
    std::cerr << '\r' + line;
  });
  if (shown != 0) std::cerr << '\r' + std::string(shown, ' ') + '\r';
  return profile;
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
  PrintError(fmt::format("cannot write to {}: {}.\nChoose a writable place with room.", name,
                         std::strerror(errno)));
  return kFailure;
}

int WriteOutput(const std::string& path, absl::FunctionRef<absl::Status(std::ostream&)> write) {
  const bool to_file = !path.empty() && path != "-";
  if (to_file && HoldsMeasurements(path)) {
    return Fail(absl::AlreadyExistsError(fmt::format(
        "{} is a database or a recording, and would be lost.\nGive -o another name.", path)));
  }
  std::ofstream file;
  if (to_file) file.open(path);
  std::ostream& out = to_file ? file : std::cout;
  const absl::Status status = out ? write(out) : absl::OkStatus();
  return status.ok() ? FinishOutput(out, to_file ? path : "standard output") : Fail(status);
}

int WriteNewProfile(const std::filesystem::path& directory,
                    absl::FunctionRef<absl::Status(profile::Database&)> fill) {
  namespace fs = std::filesystem;
  std::error_code ignored;
  const bool exists = fs::exists(directory, ignored);
  if (directory.empty() ||
      (exists && !(fs::is_directory(directory, ignored) && fs::is_empty(directory, ignored)))) {
    return Fail(absl::AlreadyExistsError(fmt::format(
        "'{}' is in use, and nothing is overwritten.\nGive -o a new or empty directory.",
        directory.string())));
  }
  const absl::Status status = profile::WriteProfileFile(
      directory / profile::kProfileFile, [&](profile::Database& database) {
        absl::Status filled = database.status().ok() ? fill(database) : database.status();
        if (database.status().ok()) return filled;
        return absl::UnavailableError(
            fmt::format("cannot write to {}: {}.\nChoose a writable place with room.",
                        directory.string(), std::string(database.status().message())));
      });
  if (!status.ok() && !exists) fs::remove(directory, ignored);
  if (!status.ok()) return Fail(status);
  std::cout << "Next: stallprof report " << report::Printable(report::ShellQuoted(directory))
            << '\n';
  return FinishOutput(std::cout, "standard output");
}

std::string RunName(const std::filesystem::path& profile) {
  std::error_code ignored;
  std::filesystem::path path = std::filesystem::absolute(profile, ignored).lexically_normal();
  if (!path.has_filename() || path.filename() == "profile.db") path = path.parent_path();
  return path.extension() == ".db" ? path.stem() : path.filename();
}

}  // namespace stallprof::cli
