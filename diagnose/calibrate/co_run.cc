#include "diagnose/calibrate/co_run.h"

#include <absl/strings/str_split.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <iterator>
#include <set>

#include "report/units.h"

namespace stallprof::diagnose {
namespace {

using Clock = std::chrono::steady_clock;
using Pipe = std::array<int, 2>;

constexpr std::size_t kKeptBytes = 2000;
constexpr std::ptrdiff_t kShownLines = 5;
// For a program to remove its temporary files.
constexpr std::chrono::seconds kGrace{2};

double Seconds(const timeval& time) {
  return static_cast<double>(time.tv_sec) + 1e-6 * static_cast<double>(time.tv_usec);
}

std::set<pid_t> OwnChildren() {
  std::ifstream list(fmt::format("/proc/self/task/{}/children", getpid()));
  return {std::istream_iterator<pid_t>(list), {}};
}

// Opened anew, so that each copy has a position of its own.
int OpenInput(bool shares_input) {
  const int input = open(shares_input ? "/proc/self/fd/0" : "/dev/null", O_RDONLY | O_CLOEXEC);
  if (shares_input) lseek(input, lseek(STDIN_FILENO, 0, SEEK_CUR), SEEK_SET);
  return input;
}

bool Pin(int core) {
  std::vector<cpu_set_t> cores(core / CPU_SETSIZE + 1);
  CPU_SET_S(core, cores.size() * sizeof(cpu_set_t), cores.data());
  return sched_setaffinity(0, cores.size() * sizeof(cpu_set_t), cores.data()) == 0;
}

[[noreturn]] void BecomeCopy(std::vector<std::string> command, const CoRun& co_run,
                             const Pipe& gate, int output) {
  std::vector<char*> arguments(command.size() + 1);
  std::ranges::transform(command, arguments.begin(), [](std::string& word) { return word.data(); });
  prctl(PR_SET_PDEATHSIG, SIGTERM);
  close(gate[1]);
  dup2(output, STDERR_FILENO);
  dup2(co_run.keeps_output ? output : open("/dev/null", O_WRONLY | O_CLOEXEC), STDOUT_FILENO);
  char none = 0;
  if (dup2(OpenInput(co_run.shares_input), STDIN_FILENO) >= 0 &&
      (!co_run.core || Pin(*co_run.core)) &&
      (co_run.directory.empty() || chdir(co_run.directory.c_str()) == 0) &&
      read(gate[0], &none, 1) == 0) {
    execvp(arguments[0], arguments.data());
  }
  std::perror(arguments[0]);
  _exit(127);
}

absl::Status Failure(const Ending& ending) {
  const std::vector<std::string> lines =
      absl::StrSplit(ending.last_output, '\n', absl::SkipWhitespace());
  std::string message = WIFSTOPPED(ending.wait_status) ? "it stopped to use the terminal"
                                                       : DescribeEnd(ending.wait_status);
  message += '.';
  for (auto line = lines.end() - std::min(std::ssize(lines), kShownLines); line != lines.end();) {
    message += "\n| " + *line++;
  }
  return absl::AbortedError(message);
}

// While it lives, orphans come to this process, so that none escapes by leaving its group.
class Copies {
 public:
  explicit Copies(Workbench& workbench) : workbench_(workbench), strangers_(OwnChildren()) {
    prctl(PR_SET_CHILD_SUBREAPER, 1);
  }

  ~Copies() {
    for (const Copy& copy : copies_) close(copy.output);
    EndAll();
    prctl(PR_SET_CHILD_SUBREAPER, 0);
  }

  Copies(const Copies&) = delete;
  Copies& operator=(const Copies&) = delete;

  absl::Status Start(const CoRun& co_run) {
    Pipe gate{-1, -1};
    bool started = pipe2(gate.data(), O_CLOEXEC) == 0;
    for (const std::vector<std::string>& command : co_run.commands) {
      started = started && StartOne(command, co_run, gate);
    }
    const int error = errno;
    if (!started) EndAll();
    close(gate[0]);
    close(gate[1]);
    return started
               ? absl::OkStatus()
               : absl::ResourceExhaustedError(fmt::format(
                     "no process could be started: {}.\nCheck `ulimit -u`.", std::strerror(error)));
  }

  absl::StatusOr<std::vector<Ending>> Finish(double patience_seconds,
                                             absl::FunctionRef<void()> on_wait) {
    const Clock::time_point start = Clock::now();
    while (!running_.empty()) {
      std::vector<pollfd> outputs;
      outputs.reserve(copies_.size());
      for (const Copy& copy : copies_) outputs.push_back({.fd = copy.output, .events = POLLIN});
      workbench_.Await(std::move(outputs));
      if (workbench_.is_interrupted()) return absl::CancelledError("it was interrupted.");
      for (Copy& copy : copies_) {
        if (!Attend(copy)) return Failure(copy.ending);
      }
      if (!running_.empty() &&
          Clock::now() - start > std::chrono::duration<double>(patience_seconds)) {
        return absl::DeadlineExceededError(
            fmt::format("it was stopped after {}.", report::FormatSeconds(patience_seconds)));
      }
      on_wait();
    }
    std::vector<Ending> endings(copies_.size());
    std::ranges::transform(copies_, endings.begin(), &Copy::ending);
    return endings;
  }

 private:
  struct Copy {
    pid_t pid;
    int output;
    Ending ending;
  };

  bool StartOne(const std::vector<std::string>& command, const CoRun& co_run, const Pipe& gate) {
    Pipe output{};
    if (pipe2(output.data(), O_CLOEXEC) != 0) return false;
    const pid_t pid = workbench_.Fork();
    if (pid == 0) BecomeCopy(command, co_run, gate, output[1]);
    close(output[1]);
    fcntl(output[0], F_SETFL, O_NONBLOCK);
    copies_.push_back({pid, output[0]});
    if (pid > 0) running_.insert(pid);
    return pid > 0;
  }

  // One read empties a pipe of the usual size, and no flood of output can hold it up.
  static void Read(Copy& copy) {
    std::array<char, 65536> buffer;
    const ssize_t bytes = read(copy.output, buffer.data(), buffer.size());
    if (bytes == 0) close(std::exchange(copy.output, -1));
    if (bytes <= 0) return;
    std::string& text = copy.ending.last_output;
    copy.ending.output_bytes += bytes;
    text.append(buffer.data(), bytes);
    text.erase(0, std::max(text.size(), kKeptBytes) - kKeptBytes);
  }

  // False if it has failed.
  bool Attend(Copy& copy) {
    rusage usage{};
    int status = 0;
    const bool has_changed =
        running_.contains(copy.pid) && wait4(copy.pid, &status, WNOHANG | WUNTRACED, &usage) > 0;
    if (copy.output >= 0) Read(copy);
    if (!has_changed) return true;
    copy.ending.wait_status = status;
    if (WIFSTOPPED(status)) return WSTOPSIG(status) != SIGTTIN && WSTOPSIG(status) != SIGTTOU;
    running_.erase(copy.pid);
    copy.ending.cpu_seconds = Seconds(usage.ru_utime) + Seconds(usage.ru_stime);
    copy.ending.peak_bytes = 1024 * static_cast<double>(usage.ru_maxrss);
    return status == 0;
  }

  // A child's id cannot pass to another process before it is reaped, so these signals cannot stray.
  void EndAll() {
    const Clock::time_point deadline = Clock::now() + kGrace;
    std::set<pid_t> asked;
    while (true) {
      running_.merge(OwnChildren());
      std::erase_if(running_, [this](pid_t pid) { return strangers_.contains(pid); });
      // Each one that is reaped may have left orphans.
      const auto is_gone = [](pid_t pid) { return waitpid(pid, nullptr, WNOHANG) != 0; };
      if (std::erase_if(running_, is_gone) != 0) continue;
      // What outlasts SIGKILL is another user's, or stuck in the kernel.
      if (running_.empty() || Clock::now() > deadline + 5 * kGrace) return;
      const bool is_late = Clock::now() > deadline;
      for (const pid_t pid : running_) {
        if (!asked.insert(pid).second && !is_late) continue;
        const pid_t target = getpgid(pid) == pid ? -pid : pid;
        kill(target, is_late ? SIGKILL : SIGTERM);
        kill(target, SIGCONT);
      }
      workbench_.Await();
    }
  }

  Workbench& workbench_;
  std::set<pid_t> strangers_;  // Such as those that a shell started before it became this program.
  std::set<pid_t> running_;
  std::vector<Copy> copies_;
};

}  // namespace

absl::StatusOr<std::vector<Ending>> RunTogether(const CoRun& co_run, Workbench& workbench,
                                                absl::FunctionRef<void()> on_wait) {
  if (workbench.is_interrupted()) return absl::CancelledError("it was interrupted.");
  Copies copies(workbench);
  if (absl::Status started = copies.Start(co_run); !started.ok()) return started;
  return copies.Finish(co_run.patience_seconds, on_wait);
}

}  // namespace stallprof::diagnose
