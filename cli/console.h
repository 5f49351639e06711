// Errors, progress and the terminal.
#pragma once

#include <absl/status/statusor.h>

#include <chrono>
#include <filesystem>
#include <ostream>
#include <string>

#include "cli/commands.h"
#include "profile/profile.h"
#include "report/formats.h"

namespace stallprof::cli {

// On standard error. In an error the first line is the cause, and the rest the remedy.
void PrintMessage(const std::string& message);
inline void PrintMessage(const absl::Status& status) {
  PrintMessage(std::string(status.message()));
}

// Prints it, and returns `exit_code`.
int Fail(const absl::Status& status, int exit_code = kFailure);

report::Terminal TerminalOf(int descriptor);

// Whether standard error is a terminal on which a line of progress may be drawn again and again.
bool CanRedraw();

// One line on standard error, if that is such a terminal. It is wiped at the end.
class ProgressLine {
 public:
  ProgressLine() = default;
  ~ProgressLine() { Show(""); }
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;

  void Show(const std::string& text);  // An empty one wipes it.
  bool IsDue();                        // After the first second, five times in each.
  double seconds() const;

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  double due_seconds_ = 1;
  std::string shown_;
};

// Shows progress on a terminal, once the work has taken a second.
absl::StatusOr<profile::Profile> OpenWithProgress(const std::filesystem::path& path);

// As text on standard output, with its notes. It had `all_rows` before it was cut.
void PrintTable(const analysis::Table& table, std::size_t all_rows);

// As "json", with `head` before the rows, or as "csv", with its notes on standard error.
void PrintForScripts(const std::string& format, std::string_view view,
                     const std::vector<std::pair<std::string, analysis::Cell>>& head,
                     const analysis::Table& table);
void PrintCsv(const analysis::Table& table);

// Flushes, and returns the exit code: a failure if anything could not be written to `name`.
int FinishOutput(std::ostream& out, const std::string& name);

}  // namespace stallprof::cli
