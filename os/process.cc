#include "os/process.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <optional>

namespace stallprof::os {
namespace {

// Returns 0 or an errno value.
int Spawn(std::vector<std::string>& command, int output, Errors errors, pid_t& pid) {
  const std::vector<char*> words = ArgumentArray(command);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  // First, since the pipe has the number of a standard stream if that was closed.
  posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  if (errors == Errors::kDropped) {
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  }
  const int error = posix_spawn(&pid, words[0], &actions, nullptr, words.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  return error;
}

// Nothing if the time runs out.
std::optional<std::string> ReadToEnd(int input, std::chrono::seconds patience) {
  const auto deadline = std::chrono::steady_clock::now() + patience;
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

}  // namespace

std::vector<char*> ArgumentArray(std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

absl::StatusOr<Output> OutputOf(std::vector<std::string> command, std::chrono::seconds patience,
                                Errors errors) {
  std::array<int, 2> ends{-1, -1};
  pid_t pid = 0;
  const int error =
      pipe2(ends.data(), O_CLOEXEC) == 0 ? Spawn(command, ends[1], errors, pid) : errno;
  close(ends[1]);
  std::optional<std::string> text = error == 0 ? ReadToEnd(ends[0], patience) : std::nullopt;
  close(ends[0]);
  if (error != 0) return absl::UnavailableError(std::strerror(error));
  if (!text) kill(pid, SIGKILL);
  int status = 0;
  waitpid(pid, &status, 0);
  if (!text) return absl::DeadlineExceededError("it gave no answer in time");
  return Output{*std::move(text), status};
}

}  // namespace stallprof::os
