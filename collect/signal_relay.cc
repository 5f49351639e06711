#include "collect/signal_relay.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <string>
#include <vector>

#include "collect/clocks.h"
#include "os/files.h"

namespace stallprof::collect {
namespace {

struct Question {
  int sequence;
  int number;
  bool patient;
  bool seen;  // The answer.
};

pid_t program_pid = 0;
pid_t witness_pid = -1;
int witness_socket = -1;
recording::SegmentHeader* shared = nullptr;

// `pkill stallprof` must not reach the witness, or the signal would pass for one to the group.
void Rename() {
  constexpr std::string_view kName = "signal-witness";
  prctl(PR_SET_NAME, kName.data());
  const std::string arguments = os::ContentOf("/proc/self/cmdline");
  if (arguments.size() <= kName.size() || !arguments.starts_with(program_invocation_name)) return;
  std::memset(program_invocation_name, 0, arguments.size());
  kName.copy(program_invocation_name, kName.size());
}

// Keeps every signal blocked, and ends when the launcher does.
[[noreturn]] void RunWitness(int socket) {
  DropInheritedDescriptors({socket});
  Rename();
  Question question{};
  while (recv(socket, &question, sizeof question, 0) == sizeof question) {
    sigset_t wanted;
    sigemptyset(&wanted);
    sigaddset(&wanted, question.number);
    // Slurm signals the processes of a step one after another.
    const timespec patience{0, question.patient ? 10'000'000 : 0};
    question.seen = sigtimedwait(&wanted, nullptr, &patience) == question.number;
    send(socket, &question, sizeof question, MSG_NOSIGNAL);
  }
  _exit(0);
}

bool WitnessHas(int number) {
  constexpr int kPatienceMs = 500;
  static int sequence = 0;
  // A stream of signals for the launcher alone must not keep it waiting all the time.
  static std::time_t last_unseen = 0;
  Question question{++sequence, number, std::time(nullptr) - last_unseen > 1, false};
  if (send(witness_socket, &question, sizeof question, MSG_NOSIGNAL | MSG_DONTWAIT) < 0) {
    return false;
  }
  pollfd answer{witness_socket, POLLIN, 0};
  while (poll(&answer, 1, kPatienceMs) == 1 &&
         recv(witness_socket, &question, sizeof question, 0) == sizeof question) {
    if (question.sequence != sequence) continue;
    if (!question.seen) last_unseen = std::time(nullptr);
    return question.seen;
  }
  return false;
}

bool IsFault(int number) {
  return number == SIGSEGV || number == SIGBUS || number == SIGFPE || number == SIGILL ||
         number == SIGTRAP || number == SIGSYS || number == SIGABRT;
}

void Forward(int number, const siginfo_t& info) {
  const bool reached_program = WitnessHas(number) && getpgid(program_pid) == getpgrp();
  const bool from_program = info.si_code <= 0 && info.si_pid == program_pid;
  if (reached_program || from_program) return;
  if (info.si_code == SI_QUEUE) {
    sigqueue(program_pid, number, info.si_value);
  } else {
    kill(program_pid, number);
  }
}

void OnSignal(int number, siginfo_t* info, void* /*context*/) {
  const int saved_errno = errno;
  const bool is_own = info->si_code <= 0 ? info->si_pid == getpid() : IsFault(number);
  if (is_own && IsFault(number)) {
    signal(number, SIG_DFL);
    raise(number);
  } else if (number == SIGRTMIN + 1) {
    shared->pause.Set(!shared->pause.IsOn(), MonotonicNow());
  } else if (!is_own && number != SIGCHLD) {
    Forward(number, *info);
  }
  shared->wake |= recording::kWokenBySignal;
  errno = saved_errno;
}

}  // namespace

SignalRelay::SignalRelay(pid_t program, recording::SegmentHeader& segment)
    : terminal_(open("/dev/tty", O_RDWR | O_CLOEXEC | O_NONBLOCK)) {
  program_pid = program;
  shared = &segment;
  std::array<int, 2> sockets{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets.data()) == 0) {
    witness_pid = fork();
    if (witness_pid == 0) RunWitness(sockets[1]);
    close(sockets[1]);
    witness_socket = sockets[0];
  }
  struct sigaction action {};
  action.sa_sigaction = OnSignal;
  action.sa_flags = SA_SIGINFO | SA_RESTART;
  sigfillset(&action.sa_mask);
  for (int number = 1; number < NSIG; ++number) sigaction(number, &action, nullptr);
  sigprocmask(SIG_UNBLOCK, &action.sa_mask, nullptr);
}

void SignalRelay::FollowJobControl() const {
  if (terminal_ < 0) return;
  if (tcgetpgrp(terminal_) == getpid() && getpgid(program_pid) == program_pid) {
    tcsetpgrp(terminal_, program_pid);
    kill(-program_pid, SIGCONT);  // It may have tried the terminal already.
  }
  // Not for SIGSTOP, which comes from someone who will continue the program alone.
  siginfo_t stopped{};
  if (waitid(P_PID, program_pid, &stopped, WSTOPPED | WNOHANG) != 0 || stopped.si_pid == 0 ||
      stopped.si_status == SIGSTOP) {
    return;
  }
  const struct sigaction stop {};
  struct sigaction relay {};
  sigaction(stopped.si_status, &stop, &relay);
  raise(stopped.si_status);
  sigaction(stopped.si_status, &relay, nullptr);
}

SignalRelay::~SignalRelay() {
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_BLOCK, &all, nullptr);
  for (int number = 1; number < NSIG; ++number) signal(number, SIG_DFL);
  if (terminal_ >= 0 && tcgetpgrp(terminal_) == program_pid) tcsetpgrp(terminal_, getpgrp());
  close(terminal_);
  close(witness_socket);
  if (witness_pid > 0) {
    kill(witness_pid, SIGKILL);
    waitpid(witness_pid, nullptr, 0);
  }
}

void DropInheritedDescriptors(const std::vector<int>& kept) {
  std::vector<int> descriptors;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", error)) {
    descriptors.push_back(std::stoi(entry.path().filename()));
  }
  for (const int descriptor : descriptors) {
    if (std::ranges::count(kept, descriptor) == 0) close(descriptor);
  }
  for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; ++stream) {
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", O_RDWR);
  }
}

}  // namespace stallprof::collect
