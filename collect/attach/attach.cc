#include "collect/attach/attach.h"

#include <fmt/format.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "binary/code/landing.h"
#include "collect/attach/recorder.h"
#include "collect/attach/target.h"
#include "collect/clocks.h"
#include "collect/launcher.h"
#include "collect/run_directory.h"

namespace stallprof::collect::attach {
namespace {

// What ends an attach, other than time. While it exists the signals have no other effect.
class Endings {
 public:
  explicit Endings(int pid) : pid_(pid), start_ticks_(recording::ProcessStartTicks(pid)) {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    struct sigaction hangup {};
    sigaction(SIGHUP, nullptr, &hangup);
    if (hangup.sa_handler != SIG_IGN) sigaddset(&signals, SIGHUP);  // For nohup.
    sigprocmask(SIG_BLOCK, &signals, &mask_);
    // The second only cuts the sleep short, and is not in every kernel.
    descriptors_ = {signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC),
                    static_cast<int>(syscall(SYS_pidfd_open, pid, 0))};
  }
  ~Endings() {
    while (TakeSignal()) continue;
    for (const int descriptor : descriptors_) close(descriptor);
    sigprocmask(SIG_SETMASK, &mask_, nullptr);
  }
  Endings(const Endings&) = delete;
  Endings& operator=(const Endings&) = delete;

  std::span<const int> descriptors() const { return descriptors_; }
  bool TakeSignal() const {
    signalfd_siginfo signal{};
    return read(descriptors_[0], &signal, sizeof signal) > 0;
  }
  bool HasExited() const { return recording::ProcessStartTicks(pid_) != start_ticks_; }

 private:
  int pid_;
  std::optional<std::uint64_t> start_ticks_;
  sigset_t mask_{};
  std::array<int, 2> descriptors_{};
};

std::vector<std::string> CommandOf(int pid) {
  const os::Procfs procfs;
  for (const int tid : procfs.Threads(pid)) {
    const std::optional<os::TaskStatus> status = procfs.Status(pid, tid);
    if (status && !status->has_exited) return procfs.Command(tid);
  }
  return procfs.Command(pid);
}

absl::StatusOr<SnapshotPlan> Plan(const AttachRequest& request, recording::Launch& launch) {
  const absl::StatusOr<std::string> landing = binary::ReadLandingSetting();
  if (!landing.ok()) return landing.status();
  launch.landing = *landing;
  absl::StatusOr<SnapshotPlan> plan = PlanSnapshots({request.events}, launch);
  if (!absl::IsPermissionDenied(plan.status())) return plan;
  return absl::PermissionDeniedError(
      fmt::format("cannot attach to {}: {} `stallprof run` needs no perf events.", request.pid,
                  std::string(plan.status().message())));
}

recording::Outcome RecordUntilEnd(int pid, std::uint64_t end_ns, const Endings& endings,
                                  Recorder& recorder) {
  constexpr std::uint64_t kLongestExitNs = 3'000'000'000;
  const std::uint64_t cpu_before_ns = OwnCpuNs();
  std::uint64_t followed_ns = MonotonicNow();
  bool was_shut_out = false;
  while (!was_shut_out && !recorder.HasFailed()) {
    recorder.Sleep(endings.descriptors(), end_ns);
    if (MonotonicNow() >= end_ns || endings.TakeSignal() || endings.HasExited()) break;
    recorder.Work();
    if (recorder.Follows(pid)) followed_ns = MonotonicNow();
    was_shut_out = MonotonicNow() - followed_ns > kLongestExitNs;
  }
  recording::Outcome outcome{.end_ns = recorder.Stop()};
  outcome.launcher_cpu_ns = OwnCpuNs() - cpu_before_ns;
  outcome.notes = recorder.Notes();
  if (was_shut_out) {
    outcome.notes.emplace_back(
        "Sampling ended before the process did, as it does when a set-uid program is started.");
  }
  return outcome;
}

}  // namespace

absl::StatusOr<AttachResult> Attach(const AttachRequest& request,
                                    absl::FunctionRef<void(const Attached&)> on_attached) {
  if (absl::Status fit = CheckIsProcess(os::Procfs(), request.pid); !fit.ok()) return fit;
  const Endings endings(request.pid);
  std::signal(SIGXFSZ, SIG_IGN);
  // An attach is a job of its own, even if it is started inside a parallel one.
  const Job job = FindJob([](const char* /*name*/) { return std::nullopt; });
  recording::Launch launch = DescribeLaunch({CommandOf(request.pid)}, job);
  const absl::StatusOr<SnapshotPlan> plan = Plan(request, launch);
  if (!plan.ok()) return plan.status();
  absl::StatusOr<RunDirectory> directory =
      ClaimRunDirectory(request.directory, launch.command[0], job);
  if (!directory.ok()) return directory.status();

  Recorder recorder(*plan, directory->launch_path);
  launch.start_ns = MonotonicNow();
  launch.start_unix_ns =
      std::chrono::system_clock::now().time_since_epoch() / std::chrono::nanoseconds(1);
  const absl::StatusOr<std::size_t> threads = recorder.AttachTo(request.pid);
  absl::Status started = threads.ok()
                             ? perf_data::Output::WithRemedy(Append(directory->launch_file, launch))
                             : threads.status();
  if (!started.ok()) {
    AbandonRunDirectory(*directory);
    return started;
  }
  on_attached({launch.command[0], *threads, launch.notes});

  const recording::Outcome outcome = RecordUntilEnd(
      request.pid, request.duration_ns ? MonotonicNow() + *request.duration_ns : Recorder::kNever,
      endings, recorder);
  absl::Status written = perf_data::Output::WithRemedy(Append(directory->launch_file, outcome));
  if (recorder.HasFailed()) written = absl::DataLossError(outcome.notes[0]);
  return AttachResult{directory->shown, written};
}

}  // namespace stallprof::collect::attach
