#include "simulate/launcher.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>

#include "collect/clocks.h"
#include "collect/run_directory.h"
#include "collect/signal_relay.h"
#include "os/environment.h"
#include "simulate/connection.h"
#include "simulate/engine.h"
#include "simulate/rules/name_check.h"

namespace stallprof::simulate {
namespace {

namespace fs = std::filesystem;

absl::Status Unready(const absl::Status& cause) {
  return absl::FailedPreconditionError(cause.message());
}

// A socket in a directory that only this user can enter.
class Door {
 public:
  Door() {
    sockaddr_un address{.sun_family = AF_UNIX};
    for (std::string name : {os::TemporaryRoot().string(), {"/tmp"}}) {
      name += "/stallprof-XXXXXX";
      if (name.size() + 2 >= sizeof address.sun_path || mkdtemp(name.data()) == nullptr) {
        continue;
      }
      path_ = name + "/s";
      break;
    }
    path_.string().copy(address.sun_path, sizeof address.sun_path - 1);
    socket_ = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    is_open_ = !path_.empty() &&
               bind(socket_, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0 &&
               listen(socket_, SOMAXCONN) == 0;
  }
  ~Door() {
    close(socket_);
    unlink(path_.c_str());
    rmdir(path_.parent_path().c_str());
  }
  Door(const Door&) = delete;
  Door& operator=(const Door&) = delete;

  bool is_open() const { return is_open_; }
  int descriptor() const { return socket_; }
  const fs::path& path() const { return path_; }

 private:
  fs::path path_;
  int socket_ = -1;
  bool is_open_ = false;
};

// Starts the simulators, and hears what they have to say.
class Host {
 public:
  Host(const Plan& plan, Board& board, const Door& door, int notes, fs::path launch_path,
       const Listeners& listeners)
      : plan_(plan),
        board_(board),
        door_(door),
        notes_(notes),
        launch_path_(std::move(launch_path)),
        listeners_(listeners) {}

  // Returns the program's wait status.
  int Serve(pid_t program) {
    {
      const collect::SignalRelay relay(program, board_.header);
      for (siginfo_t ended{}; ended.si_pid == 0;) {
        Wait(program);
        if (waitid(P_PID, program, &ended, WEXITED | WNOHANG | WNOWAIT) != 0) break;
        relay.FollowJobControl();
      }
    }
    int status = 0;
    waitpid(program, &status, 0);
    outcome.exit_code = WIFEXITED(status) ? WEXITSTATUS(status) : 0;
    outcome.signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    AwaitSimulators();
    outcome.end_ns = collect::MonotonicNow();
    return status;
  }

  void Warn(const std::string& message) {
    std::string note = absl::StrReplaceAll(message, {{"\n", " "}});
    note[0] = absl::ascii_toupper(note[0]);
    if (AddNote(note)) listeners_.warn(message);
  }

  recording::Outcome outcome;

 private:
  struct Simulator {
    pid_t pid;
    bool is_programs;  // Its image is of the process that was started.
  };

  bool AddNote(const std::string& note) {
    constexpr std::size_t kMostNotes = 40;
    if (outcome.notes.size() == kMostNotes || std::ranges::count(outcome.notes, note) != 0) {
      return false;
    }
    outcome.notes.push_back(note);
    return true;
  }

  void Admit(pid_t program) {
    const int socket = accept4(door_.descriptor(), nullptr, nullptr, SOCK_CLOEXEC);
    if (socket < 0) return;
    ucred peer{};
    socklen_t bytes = sizeof peer;
    getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &bytes);
    // A simulator ends when its image does, whatever signal the job gets.
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before);
    const pid_t pid = fork();
    if (pid == 0) {
      close(door_.descriptor());
      close(notes_);
      BeSimulator(socket, plan_, board_, launch_path_);
    }
    sigprocmask(SIG_SETMASK, &before, nullptr);
    close(socket);
    if (pid > 0) simulators_.push_back({pid, peer.pid == program});
    if (pid < 0)
      Warn("a process is not counted: its simulator could not start.\nCheck `ulimit -u`.");
  }

  void ReadNotes() {
    std::array<char, 4096> block;
    ssize_t bytes = 0;
    while ((bytes = read(notes_, block.data(), block.size())) > 0)
      unread_.append(block.data(), bytes);
    has_simulators_ = bytes != 0;
    for (std::size_t end = 0; (end = unread_.find('\0')) != std::string::npos;) {
      const std::string text = unread_.substr(1, end - 1);
      if (unread_[0] == 'w') {
        Warn(text);
      } else {
        AddNote(text);
      }
      unread_.erase(0, end + 1);
    }
  }

  void Wait(pid_t program) {
    std::array<pollfd, 2> inputs = {{{notes_, POLLIN}, {door_.descriptor(), POLLIN}}};
    // Once the program has ended, the pipe's end is awaited, so no simulator may be added.
    poll(inputs.data(), program == 0 ? 1 : 2, has_simulators_ ? 200 : 1);
    if (inputs[1].revents != 0) Admit(program);
    ReadNotes();
    std::erase_if(simulators_, [this](const Simulator& simulator) {
      int status = 0;
      if (waitpid(simulator.pid, &status, WNOHANG) == 0) return false;
      if (status == 0) return true;
      Warn(fmt::format("the counts are incomplete: a simulator {}.\n{}",
                       WIFSIGNALED(status) ? fmt::format("died ({})", strsignal(WTERMSIG(status)))
                                           : "exited early",
                       plan_.libraries.empty() ? "It may have run out of memory."
                                               : "Check the handlers of the probe library."));
      return true;
    });
    listeners_.progress(board_.instructions,
                        1e-9 * static_cast<double>(collect::MonotonicNow() - start_ns_));
  }

  // Those of processes that outlive the program go on by themselves.
  void AwaitSimulators() {
    constexpr std::uint64_t kPatienceNs = 2'000'000'000;
    close(board_.note_pipe);
    for (std::uint64_t busy_ns = collect::MonotonicNow();;) {
      Wait(0);
      const bool has_own = std::ranges::any_of(simulators_, &Simulator::is_programs);
      if (has_own || board_.finishing != 0) busy_ns = collect::MonotonicNow();
      if (!has_own && (!has_simulators_ || collect::MonotonicNow() > busy_ns + kPatienceNs)) break;
    }
    outcome.processes_remain = has_simulators_;
  }

  const Plan& plan_;
  Board& board_;
  const Door& door_;
  const int notes_;
  const fs::path launch_path_;
  const Listeners& listeners_;
  const std::uint64_t start_ns_ = collect::MonotonicNow();
  std::vector<Simulator> simulators_;
  std::string unread_;
  bool has_simulators_ = true;
};

void WarnOfUnmetNames(const Plan& plan, NameSet met, Host& host) {
  for (std::size_t i = 0; const Name& name : plan.names.all()) {
    if ((met >> i++ & 1) != 0 || name.kind == Name::Kind::kField) continue;
    host.Warn(fmt::format(
        "in what the program {}, {}, so {} {} nothing.\n{}",
        name.kind == Name::Kind::kData ? "used" : "ran", name.Absence(), name.spot.option,
        name.spot.option == "--what-if" ? "changed" : "counted",
        name.kind == Name::Kind::kData
            ? "Take a name from --view data. A local variable has one from 16 KiB, with -g."
        : name.kind == Name::Kind::kRegion
            ? "Check the name. A program that is linked statically has no regions."
            : "Take a name from --view functions."));
  }
}

absl::StatusOr<collect::LaunchResult> Start(const Request& request, const Engine& engine,
                                            Plan& plan, const Listeners& listeners) {
  const collect::Job job = collect::FindJob(os::Variable);
  recording::Launch launch =
      collect::DescribeLaunch({.command = request.command, .track_heap = false, .budget = 0}, job);
  PlanEvents(plan, launch);
  launch.remarks = plan.notes;
  const Door door;
  std::array<int, 2> notes{};
  void* shared =
      mmap(nullptr, sizeof(Board), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (!door.is_open() || shared == MAP_FAILED || pipe2(notes.data(), O_CLOEXEC) != 0) {
    return absl::FailedPreconditionError(
        fmt::format("cannot make the simulator's socket: {}.\nSet TMPDIR to a directory that you "
                    "may write to.",
                    std::strerror(errno)));
  }
  fcntl(notes[0], F_SETFL, O_NONBLOCK);
  Board& board = *new (shared) Board{.note_pipe = notes[1]};
  absl::StatusOr<collect::RunDirectory> directory =
      collect::ClaimRunDirectory(request.directory, request.command[0], job);
  if (!directory.ok()) return Unready(directory.status());
  if (absl::Status wrote = collect::WriteLaunch(*directory, launch); !wrote.ok()) return wrote;
  const absl::StatusOr<pid_t> pid =
      collect::StartProgram(engine.valgrind, engine.Command(door.path(), request.command));
  if (!pid.ok()) {
    collect::AbandonRunDirectory(*directory);
    return Unready(pid.status());
  }
  // Handlers may print, and their library may have opened files.
  if (plan.libraries.empty()) {
    collect::DropInheritedDescriptors({STDERR_FILENO, door.descriptor(), notes[0], notes[1]});
  }
  Host host(plan, board, door, notes[0], directory->launch_path, listeners);
  const int status = host.Serve(*pid);
  const bool has_run = board.header.last_serial != 0 && !(board.has_failed && status != 0);
  if (has_run && !job.parallel) WarnOfUnmetNames(plan, board.met, host);
  if (board.header.last_serial == 0) {
    host.Warn("Valgrind could not start the program.\nSee its message above.");
  }
  if (const absl::Status wrote = recording::Append(directory->launch_file, host.outcome);
      !wrote.ok()) {
    listeners.warn(collect::ExplainFailedWrite(wrote));
  }
  return collect::LaunchResult{job, directory->shown, status, has_run};
}

}  // namespace

absl::StatusOr<collect::LaunchResult> Simulate(const Request& request, const Listeners& listeners) {
  absl::StatusOr<Plan> plan = MakePlan(request);
  if (!plan.ok()) return Unready(plan.status());
  const absl::StatusOr<collect::Program> program = collect::FindProgram(request.command[0]);
  if (!program.ok()) return program.status();
  const absl::StatusOr<Engine> engine = FindEngine(*program);
  if (!engine.ok()) return Unready(engine.status());
  const absl::Status named = CheckNames(program->path, plan->names);
  if (absl::IsUnavailable(named)) {
    listeners.warn(std::string(named.message()) +
                   "\nGoing on, since it may start or load other code.");
  } else if (!named.ok()) {
    return Unready(named);
  }
  return Start(request, *engine, *plan, listeners);
}

}  // namespace stallprof::simulate
