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
#include "collect/job.h"
#include "profile/open.h"
#include "report/units.h"

namespace stallprof::cli {

void PrintError(const std::string& message) {
  std::string text;
  const std::vector<std::string> lines = absl::StrSplit(message, '\n');
  for (const std::string& line : lines) {
    text += (text.empty() ? "stallprof: " : "  ") + report::Printable(line) + '\n';
  }
  std::cerr << text;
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

absl::StatusOr<profile::Profile> OpenWithProgress(const std::filesystem::path& path) {
  using Clock = std::chrono::steady_clock;
  Clock::time_point next = Clock::now() + std::chrono::seconds(1);
  std::string shown;
  absl::StatusOr<profile::Profile> profile = profile::OpenProfile(path, [&](double done) {
    if (Clock::now() < next || isatty(STDERR_FILENO) == 0) return;
    next = Clock::now() + std::chrono::milliseconds(200);
    shown = fmt::format("stallprof: building the profile, {:3.0f}%", 100 * done);
    std::cerr << '\r' + shown;
  });
  if (!shown.empty()) std::cerr << '\r' + std::string(shown.size(), ' ') + '\r';
  return profile;
}

int FinishOutput(std::ostream& out, const std::string& name) {
  if (out.flush()) return 0;
  PrintError(fmt::format("cannot write to {}: {}.\nChoose a writable place with room.", name,
                         std::strerror(errno)));
  return kFailure;
}

}  // namespace stallprof::cli
