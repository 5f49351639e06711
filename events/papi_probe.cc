#include "events/papi_probe.h"

#include <absl/strings/str_split.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstring>
#include <optional>

#include "os/environment.h"

namespace stallprof::events {
namespace {

// Components for GPUs take seconds to start.
constexpr std::chrono::seconds kPatience{20};

// Returns 0 or an errno value.
int Spawn(std::vector<std::string>& command, int output, pid_t& pid) {
  std::vector<char*> words;
  words.reserve(command.size() + 1);
  for (std::string& word : command) words.push_back(word.data());
  words.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  // First, since the pipe has the number of a standard stream if that was closed.
  posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  const int error = posix_spawn(&pid, words[0], &actions, nullptr, words.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  return error;
}

// Nothing if the time runs out.
std::optional<std::string> ReadToEnd(int input) {
  const auto deadline = std::chrono::steady_clock::now() + kPatience;
  std::string text;
  while (true) {
    const auto left_ms =
        (deadline - std::chrono::steady_clock::now()) / std::chrono::milliseconds(1);
    if (left_ms <= 0) return std::nullopt;
    pollfd awaited{input, POLLIN};
    if (poll(&awaited, 1, static_cast<int>(left_ms)) <= 0) continue;
    std::array<char, 4096> buffer{};
    const ssize_t bytes = read(input, buffer.data(), buffer.size());
    if (bytes <= 0) return text;
    text.append(buffer.data(), bytes);
  }
}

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
  std::array<int, 2> ends{-1, -1};
  pid_t pid = 0;
  const int error = pipe2(ends.data(), O_CLOEXEC) == 0 ? Spawn(question, ends[1], pid) : errno;
  close(ends[1]);
  const std::optional<std::string> text = error == 0 ? ReadToEnd(ends[0]) : std::nullopt;
  close(ends[0]);
  if (error != 0) {
    return absl::UnavailableError(
        fmt::format("{} cannot be run ({})", question[0], std::strerror(error)));
  }
  if (!text) kill(pid, SIGKILL);
  int status = 0;  // It stays so where SIGCHLD is ignored, and then the last line must tell.
  waitpid(pid, &status, 0);
  if (!text) {
    return absl::UnavailableError(fmt::format("PAPI gave no answer in {} s", kPatience.count()));
  }
  std::vector<ProbeLine> lines;
  for (const absl::string_view line : absl::StrSplit(*text, '\n', absl::SkipEmpty())) {
    lines.push_back(absl::StrSplit(line, '\t'));
  }
  if (lines.size() < 2 || lines.back()[0] != "end") {
    return absl::UnavailableError(WhyUnanswered(status));
  }
  if (lines[0][0] == "broken") {
    return absl::UnavailableError(fmt::format("PAPI cannot start ({})", lines[0].back()));
  }
  lines.pop_back();
  return lines;
}

}  // namespace stallprof::events
