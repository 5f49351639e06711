#include "collect/attach/static_program.h"

#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <semaphore.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstring>

#include "collect/attach/recorder.h"
#include "collect/clocks.h"
#include "collect/signal_relay.h"

namespace stallprof::collect::attach {

// The collector answers twice: when it is ready, and when it has recorded the program's end.
struct StaticProgramSampler::Mailbox {
  sem_t answered;
  std::atomic<bool> program_has_ended;
  bool goes_on;
  std::uint64_t cpu_ns;
  std::array<char, 8192> text;  // The error, and later the notes, one to a line.

  void Answer(bool will_go_on, std::string_view message) {
    goes_on = will_go_on;
    text[message.copy(text.data(), text.size() - 1)] = '\0';
    sem_post(&answered);
  }
};

namespace {

using Mailbox = StaticProgramSampler::Mailbox;

constexpr int kWakeSignal = SIGUSR1;

// Tells the recorder of the latest pause, from the switch's running total.
class PauseFollower {
 public:
  explicit PauseFollower(const recording::PauseSwitch& pause) : pause_(pause) {}

  void Update(Recorder& recorder) {
    const std::uint64_t now_ns = MonotonicNow();
    const std::uint64_t past_ns = pause_.TotalNs(0);
    const std::uint64_t total_ns = pause_.TotalNs(now_ns);
    if (total_ns > past_ns) {
      since_ns_ = now_ns - (total_ns - past_ns);
      recorder.Pause(since_ns_, Recorder::kNever);
    } else if (since_ns_ != 0) {
      recorder.Pause(since_ns_, since_ns_ + (past_ns - past_ns_));
      since_ns_ = 0;
    }
    past_ns_ = past_ns;
  }

 private:
  const recording::PauseSwitch& pause_;
  std::uint64_t past_ns_ = 0;
  std::uint64_t since_ns_ = 0;
};

class Collector {
 public:
  Collector(const SnapshotPlan& plan, const std::filesystem::path& launch_path,
            const recording::PauseSwitch& pause)
      : recorder_(plan, launch_path), pause_(pause) {
    sigset_t wanted;
    sigemptyset(&wanted);
    sigaddset(&wanted, kWakeSignal);
    sigaddset(&wanted, SIGTERM);
    signals_ = signalfd(-1, &wanted, SFD_NONBLOCK | SFD_CLOEXEC);
  }

  void Run(pid_t launcher, Mailbox& mailbox) {
    const absl::Status ready = recorder_.AwaitProgramsOf(launcher);
    mailbox.Answer(ready.ok(), std::string(ready.message()));
    if (!ready.ok()) return;
    const std::uint64_t cpu_before_ns = OwnCpuNs();
    // A scheduler's SIGTERM reaches every process, and the program may well go on after it.
    while (!mailbox.program_has_ended && getppid() == launcher && !recorder_.HasFailed()) Step();
    recorder_.Save();
    const bool goes_on =
        mailbox.program_has_ended && recorder_.ProcessesRemain() && !recorder_.HasFailed();
    if (!goes_on) recorder_.Stop();
    mailbox.cpu_ns = OwnCpuNs() - cpu_before_ns;
    mailbox.Answer(goes_on, fmt::format("{}", fmt::join(recorder_.Notes(), "\n")));
    if (!goes_on) return;
    while (recorder_.ProcessesRemain() && !recorder_.HasFailed() && Step() != SIGTERM) continue;
    recorder_.Stop();
  }

 private:
  // Returns the signal that came, or 0.
  std::uint32_t Step() {
    recorder_.Sleep({&signals_, 1});
    pause_.Update(recorder_);
    recorder_.Work();
    signalfd_siginfo signal{};
    return read(signals_, &signal, sizeof signal) > 0 ? signal.ssi_signo : 0;
  }

  Recorder recorder_;
  PauseFollower pause_;
  int signals_;
};

// Out of the program's process group and away from its streams and directory, with all signals
// blocked.
void StandAside() {
  setsid();
  prctl(PR_SET_DUMPABLE, 0);
  prctl(PR_SET_PDEATHSIG, kWakeSignal);
  DropInheritedDescriptors({});
  [[maybe_unused]] const int moved = chdir("/");
}

// Also if it has been reaped already, as when SIGCHLD is ignored.
bool HasEnded(pid_t child) { return waitpid(child, nullptr, WNOHANG) != 0; }

}  // namespace

bool StaticProgramSampler::AwaitAnswer() {
  for (bool has_ended = false; !has_ended;) {
    has_ended = HasEnded(collector_);
    timespec soon{};
    clock_gettime(CLOCK_REALTIME, &soon);
    soon.tv_sec += has_ended ? 0 : 1;
    if (sem_timedwait(&mailbox_->answered, &soon) != 0) continue;
    if (!mailbox_->goes_on && !has_ended) waitpid(collector_, nullptr, 0);
    return true;
  }
  return false;
}

absl::Status StaticProgramSampler::Start(const events::Request& request,
                                         const std::filesystem::path& launch_path,
                                         const recording::PauseSwitch& pause,
                                         recording::Launch& launch) {
  recording::Launch changed = launch;
  const absl::StatusOr<SnapshotPlan> plan = PlanSnapshots(request, changed);
  if (!plan.ok()) return plan.status();
  const auto no_collector = [](std::string_view cause) {
    return absl::UnavailableError(
        fmt::format("its collector {}.\nCheck `ulimit -u` and `ulimit -v`.", cause));
  };
  void* shared =
      mmap(nullptr, sizeof(Mailbox), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (shared == MAP_FAILED) return no_collector("has no memory");
  mailbox_ = new (shared) Mailbox{};
  sem_init(&mailbox_->answered, /*pshared=*/1, 0);

  const pid_t launcher = getpid();
  sigset_t all;
  sigset_t inherited;
  sigfillset(&all);
  sigprocmask(SIG_BLOCK, &all, &inherited);
  collector_ = fork();
  if (collector_ == 0) {
    StandAside();
    [&]() noexcept { Collector(*plan, launch_path, pause).Run(launcher, *mailbox_); }();
    _exit(0);
  }
  sigprocmask(SIG_SETMASK, &inherited, nullptr);
  const bool answered = collector_ > 0 && AwaitAnswer();
  if (answered && mailbox_->goes_on) {
    launch = std::move(changed);
    return absl::OkStatus();
  }
  return answered ? absl::UnavailableError(mailbox_->text.data()) : no_collector("did not start");
}

void StaticProgramSampler::Finish(recording::Outcome& outcome) {
  mailbox_->program_has_ended = true;
  if (!HasEnded(collector_)) kill(collector_, kWakeSignal);
  if (AwaitAnswer()) {
    outcome.launcher_cpu_ns += mailbox_->cpu_ns;
    for (const absl::string_view note :
         absl::StrSplit(mailbox_->text.data(), '\n', absl::SkipEmpty())) {
      outcome.notes.emplace_back(note);
    }
  } else {
    outcome.notes.emplace_back(
        "The recording stopped early: its collector was killed, or ran out of memory.");
  }
}

}  // namespace stallprof::collect::attach
