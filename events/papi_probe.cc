#include "events/papi_probe.h"

#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <cstring>

#include "os/environment.h"
#include "os/process.h"

namespace stallprof::events {
namespace {

// Components for GPUs take seconds to start.
constexpr std::chrono::seconds kPatience{20};

std::string WhyUnanswered(int status) {
  if (WIFSIGNALED(status)) return fmt::format("PAPI crashed ({})", strsignal(WTERMSIG(status)));
  if (WEXITSTATUS(status) == 127) return "the libpapi that stallprof was built with is missing";
  return fmt::format("PAPI exited with status {} when it was tried", WEXITSTATUS(status));
}

}  // namespace

absl::StatusOr<std::vector<ProbeLine>> AskPapi(std::vector<std::string> question) {
  question.insert(question.begin(), os::OwnFile("papi-probe"));
  if (access(question[0].c_str(), F_OK) != 0) {
    return absl::UnavailableError("this stallprof was built without PAPI");
  }
  const absl::StatusOr<os::Output> output = os::OutputOf(question, kPatience);
  if (!output.ok()) {
    return absl::UnavailableError(
        absl::IsDeadlineExceeded(output.status())
            ? fmt::format("PAPI gave no answer in {} s", kPatience.count())
            : fmt::format("{} cannot be run ({})", question[0],
                          std::string(output.status().message())));
  }
  std::vector<ProbeLine> lines;
  for (const absl::string_view line : absl::StrSplit(output->text, '\n', absl::SkipEmpty())) {
    lines.push_back(absl::StrSplit(line, '\t'));
  }
  if (lines.size() < 2 || lines.back()[0] != "end") {
    return absl::UnavailableError(WhyUnanswered(output->wait_status));
  }
  if (lines[0][0] == "broken") {
    return absl::UnavailableError(fmt::format("PAPI cannot start ({})", lines[0].back()));
  }
  lines.pop_back();
  return lines;
}

}  // namespace stallprof::events
