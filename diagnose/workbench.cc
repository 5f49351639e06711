#include "diagnose/workbench.h"

#include <absl/strings/ascii.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <utility>

#include "os/environment.h"
#include "os/files.h"
#include "os/process.h"

namespace stallprof::diagnose {
namespace {

namespace fs = std::filesystem;

// Inside a job's step, `run` would take itself for one rank of many.
std::vector<char*> EnvironmentOutsideJobs() {
  std::vector<char*> kept;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text(*entry);
    if (!text.starts_with("SLURM_") && !text.starts_with("PMI") && !text.starts_with("OMPI_")) {
      kept.push_back(*entry);
    }
  }
  kept.push_back(nullptr);
  return kept;
}

}  // namespace

absl::StatusOr<OwnPrograms> FindOwnPrograms() {
  const fs::path kernels = os::OwnFile("self-test-kernels");
  if (access(kernels.c_str(), X_OK) == 0) return OwnPrograms{os::OwnExecutable(), kernels};
  return absl::FailedPreconditionError(
      fmt::format("cannot run {}: {}.\nKeep stallprof's bin and lib directories side by side.",
                  kernels.string(), std::strerror(errno)));
}

std::string DescribeEnd(int wait_status) {
  return WIFSIGNALED(wait_status)
             ? fmt::format("it died of a signal: {}", strsignal(WTERMSIG(wait_status)))
             : fmt::format("it ended with status {}", WEXITSTATUS(wait_status));
}

absl::StatusOr<std::unique_ptr<Workbench>> Workbench::Create() {
  const fs::path parent = os::TemporaryRoot();
  std::string name = parent / "stallprof-workbench-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) {
    return absl::FailedPreconditionError(
        fmt::format("cannot make a directory in {}: {}.\nSet TMPDIR to a writable one.",
                    parent.string(), std::strerror(errno)));
  }
  return std::unique_ptr<Workbench>(new Workbench(name));
}

Workbench::Workbench(fs::path directory)
    : directory_(std::move(directory)), earlier_on_child_(signal(SIGCHLD, SIG_DFL)) {
  sigemptyset(&awaited_);
  for (const int number : {SIGCHLD, SIGINT, SIGQUIT, SIGTERM, SIGHUP, SIGPIPE}) {
    struct sigaction action {};
    sigaction(number, nullptr, &action);
    if (action.sa_handler != SIG_IGN) sigaddset(&awaited_, number);
  }
  sigprocmask(SIG_BLOCK, &awaited_, &earlier_mask_);
  signals_ = signalfd(-1, &awaited_, SFD_CLOEXEC);
}

Workbench::~Workbench() {
  std::error_code ignored;
  fs::remove_all(directory_, ignored);
  close(signals_);
  signal(SIGCHLD, earlier_on_child_);
  if (is_interrupted()) raise(quit_signal_);
  sigprocmask(SIG_SETMASK, &earlier_mask_, nullptr);
}

pid_t Workbench::Fork() const {
  const pid_t child = fork();
  if (child >= 0) setpgid(child, 0);
  if (child == 0) sigprocmask(SIG_SETMASK, &earlier_mask_, nullptr);
  return child;
}

void Workbench::Await(std::vector<pollfd> inputs) {
  constexpr int kMilliseconds = 500;
  inputs.push_back({.fd = signals_, .events = POLLIN});
  poll(inputs.data(), inputs.size(), kMilliseconds);
  const timespec none{};
  for (int number = 0; (number = sigtimedwait(&awaited_, nullptr, &none)) > 0;) {
    if (number != SIGCHLD) quit_signal_ = number;
  }
}

bool Workbench::Wait(pid_t child, std::chrono::seconds patience, int& status) {
  const auto deadline = std::chrono::steady_clock::now() + patience;
  while (waitpid(child, &status, WNOHANG) == 0) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    Await();
    if (is_interrupted()) return false;
  }
  return true;
}

absl::StatusOr<std::string> Workbench::Execute(std::vector<std::string> command,
                                               std::chrono::seconds patience, std::string setting) {
  if (is_interrupted()) return absl::CancelledError("it was interrupted");
  const std::vector<char*> arguments = os::ArgumentArray(command);
  const fs::path output = directory_ / "output";
  const fs::path errors = directory_ / "errors";

  std::vector<char*> environment = EnvironmentOutsideJobs();
  if (!setting.empty())
    environment.insert(environment.begin(), setting.data());  // The first counts.
  const pid_t child = Fork();
  if (child < 0) {
    return absl::InternalError(
        fmt::format("cannot start a process ({}); check `ulimit -u`", std::strerror(errno)));
  }
  if (child == 0) {
    dup2(creat(output.c_str(), 0600), STDOUT_FILENO);
    dup2(creat(errors.c_str(), 0600), STDERR_FILENO);
    if (chdir(directory_.c_str()) == 0) {
      execve(arguments[0], arguments.data(), environment.data());
    }
    std::perror(arguments[0]);
    _exit(1);
  }
  int status = 0;
  if (!Wait(child, patience, status)) {
    kill(-child, SIGKILL);
    waitpid(child, nullptr, 0);
    return absl::DeadlineExceededError(fmt::format("it did not end within {} s", patience.count()));
  }
  if (status == 0) return os::ContentOf(output);
  std::string message = os::ContentOf(errors);
  std::ranges::replace(message, '\n', ' ');
  absl::RemoveExtraAsciiWhitespace(&message);
  return absl::InternalError(message.empty() ? DescribeEnd(status) : message);
}

}  // namespace stallprof::diagnose
