#include "collect/launcher.h"

#include <absl/strings/match.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <gnu/libc-version.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

#include <array>
#include <cerrno>
#include <cmath>
#include <cstring>

#include "binary/code/landing.h"
#include "collect/counting/call_counter.h"
#include "collect/drainer.h"
#include "collect/mpi_add_on.h"
#include "collect/program.h"
#include "collect/run_directory.h"
#include "collect/sampler_plan.h"
#include "collect/shared_segment.h"
#include "collect/signal_relay.h"
#include "os/environment.h"
#include "os/errors.h"
#include "os/process.h"

namespace stallprof::collect {
namespace {

constexpr std::chrono::milliseconds kDrainInterval{1000};

absl::Status OwnFailure(const absl::Status& cause) {
  return absl::FailedPreconditionError(cause.message());
}

absl::Status PlanEvents(const events::Request& request, recording::SamplerConfig& config,
                        recording::Launch& launch) {
  events::Resolver resolver(events::ThisMachine(),
                            events::WithRequestedFiles(events::FindMetricFiles(), request));
  const absl::StatusOr<events::Plan> plan = events::MakePlan(request, resolver);
  if (!plan.ok()) return plan.status();
  const absl::StatusOr<std::string> landing = binary::ReadLandingSetting();
  if (!landing.ok()) return landing.status();
  launch.landing = *landing;
  Describe(*plan, resolver.machine(), launch);
  return Configure(*plan, resolver.machine(), config);
}

// Intel and AMD differ in it.
std::uint32_t HighVectorsOffset() {
  std::array<unsigned, 4> answer{};
#if defined(__x86_64__)
  constexpr unsigned kSavedStateLeaf = 0xd;
  constexpr unsigned kHighVectors = 7;
  __get_cpuid_count(kSavedStateLeaf, kHighVectors, answer.data(), &answer[1], &answer[2],
                    &answer[3]);
#endif
  return answer[1];
}

void Prepend(const char* variable, const std::string& first) {
  const std::string rest = os::Variable(variable).value_or("");
  setenv(variable, (rest.empty() ? first : first + ":" + rest).c_str(), 1);
}

void SetEnvironment(const Program& program, const std::filesystem::path& library,
                    const std::optional<MpiAddOn>& mpi, const SharedSegment& segment) {
  if (program.preload_would_harm) return;
  setenv(recording::kSegmentVariable, segment.Name().c_str(), 1);
  // The sampler loads PAPI with dlmopen, which older versions keep in a library of its own.
  if (segment.header().config.papi_event_count != 0 &&
      strverscmp(gnu_get_libc_version(), "2.34") < 0) {
    Prepend("LD_PRELOAD", "libdl.so.2");
  }
  // A space separates the entries of LD_PRELOAD, but not those of the search path.
  const bool has_space = absl::StrContains(library.string(), ' ');
  if (has_space) Prepend("LD_LIBRARY_PATH", library.parent_path());
  if (mpi) Prepend("LD_PRELOAD", has_space ? mpi->library.filename() : mpi->library);
  Prepend("LD_PRELOAD", has_space ? library.filename() : library);
  if (program.sets_asan_options) Prepend("ASAN_OPTIONS", "verify_asan_link_order=0");
}

void SampleFromOutside(const LaunchRequest& request, const RunDirectory& directory,
                       const SharedSegment& segment, Program& program, recording::Launch& launch) {
  const absl::Status started = request.outside->Start(request.measures, directory.launch_path,
                                                      segment.header().pause, launch);
  program.preload_would_harm = started.ok();  // Its children would be sampled twice.
  if (started.ok()) return;
  launch.notes.push_back("It cannot be sampled from outside either: " + os::OneLine(started));
}

std::uint64_t CpuNs(const rusage& usage) {
  return (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1'000'000'000 +
         (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) * 1000;
}

// With the children that have been reaped.
std::uint64_t OwnCpuNs() {
  rusage own{};
  rusage children{};
  getrusage(RUSAGE_SELF, &own);
  getrusage(RUSAGE_CHILDREN, &children);
  return CpuNs(own) + CpuNs(children);
}

// Returns the program's wait status.
int RecordUntilExit(pid_t pid, const SharedSegment& segment, Drainer& drainer,
                    recording::Outcome& outcome) {
  const SignalRelay relay(pid, segment.header());
  // The program is reaped last, so that no signal is relayed to a pid that is free again.
  siginfo_t ended{};
  // The first sleep is short, since a program that leaves the process group does so at once.
  using Clock = std::chrono::steady_clock;
  const Clock::time_point began = Clock::now();
  // Each drain of a trace notes the load, so a short run gets more of them.
  const Clock::duration shortest =
      segment.config().trace_limit_bytes != 0 ? kDrainInterval / 20 : kDrainInterval;
  for (Clock::time_point due = began + kDrainInterval / 20; ended.si_pid == 0;) {
    const bool is_for_room = segment.Sleep(std::chrono::ceil<std::chrono::milliseconds>(
        std::max(due - Clock::now(), Clock::duration())));
    if (waitid(P_PID, pid, &ended, WEXITED | WNOHANG | WNOWAIT) != 0) break;
    outcome.end_ns = MonotonicNow();
    if (is_for_room && ended.si_pid == 0 && Clock::now() < due) {
      drainer.MakeRoom();
    } else {
      drainer.Drain();
      due =
          Clock::now() + std::clamp<Clock::duration>((due - began) / 100, shortest, kDrainInterval);
    }
    relay.FollowJobControl();
  }
  int status = 0;
  rusage usage{};
  wait4(pid, &status, 0, &usage);
  outcome.exit_code = WIFEXITED(status) ? WEXITSTATUS(status) : 0;
  outcome.signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
  outcome.program_cpu_ns = CpuNs(usage);
  return status;
}

absl::Status WriteOutcome(recording::FileWriter& file, const Drainer& drainer,
                          recording::Outcome outcome) {
  drainer.Describe(outcome);
  return recording::Append(file, outcome);
}

void Unblock(int number) {
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, number);
  sigprocmask(SIG_UNBLOCK, &only, nullptr);
}

volatile std::sig_atomic_t asked_to_stop = 0;

// Serves the processes that outlive the program, holding nothing that anyone could wait for.
[[noreturn]] void DrainDetached(const SharedSegment& segment, Drainer& drainer,
                                recording::FileWriter& file, recording::Outcome outcome) {
  DropInheritedDescriptors({});
  [[maybe_unused]] const int moved = chdir("/");
  signal(SIGTERM, [](int) { asked_to_stop = 1; });
  Unblock(SIGTERM);
  do {
    segment.Sleep(kDrainInterval / 4);
    drainer.Drain();
  } while ((drainer.ProcessesRemain() || drainer.ImageIsExpected()) && asked_to_stop == 0);
  if (asked_to_stop == 0) drainer.EndAll();
  outcome.processes_remain = asked_to_stop != 0;
  WriteOutcome(file, drainer, outcome).IgnoreError();
  _exit(0);
}

// Returns once the drainer has left the process group, which the caller may kill next.
void Detach(const SharedSegment& segment, Drainer& drainer, recording::FileWriter& file,
            const recording::Outcome& outcome) {
  const pid_t leader = fork();
  if (leader == 0) {
    setsid();
    if (fork() == 0) DrainDetached(segment, drainer, file, outcome);
    _exit(0);
  }
  if (leader > 0) waitpid(leader, nullptr, 0);
}

}  // namespace

recording::Launch DescribeLaunch(const LaunchRequest& request, const Job& job) {
  utsname names{};
  uname(&names);
  return {
      .command = request.command,
      .host = recording::HostName(),
      .architecture = names.machine,
      .rank = job.rank,
      .ranks = job.ranks,
      .parallel = job.parallel,
      .launcher_pid = getpid(),
      .launcher_start_ticks = recording::ProcessStartTicks(getpid()).value_or(0),
      .l2_bytes = events::L2CacheBytes(),
      .page_bytes = static_cast<std::uint64_t>(sysconf(_SC_PAGESIZE)),
      .heap_tracked = request.track_heap,
      .budget = request.budget,
      .trace_limit_bytes = request.trace_limit_bytes,
  };
}

absl::Status WriteLaunch(RunDirectory& directory, recording::Launch& launch) {
  launch.start_ns = MonotonicNow();
  launch.start_unix_ns =
      std::chrono::system_clock::now().time_since_epoch() / std::chrono::nanoseconds(1);
  if (const absl::Status wrote = recording::Append(directory.launch_file, launch); !wrote.ok()) {
    AbandonRunDirectory(directory);
    return absl::FailedPreconditionError(fmt::format(
        "{}.\nFree some space, or choose another place with -o.", std::string(wrote.message())));
  }
  return absl::OkStatus();
}

absl::StatusOr<pid_t> StartProgram(const Program& program, std::vector<std::string> command,
                                   bool is_traced) {
  const std::vector<char*> arguments = os::ArgumentArray(command);

  sigset_t all;
  sigset_t inherited;
  sigfillset(&all);
  sigprocmask(SIG_BLOCK, &all, &inherited);
  const sighandler_t on_child = signal(SIGCHLD, SIG_DFL);
  std::array<int, 2> report{-1, -1};
  const pid_t pid = pipe2(report.data(), O_CLOEXEC) == 0 ? fork() : -1;
  if (pid < 0) {
    return absl::FailedPreconditionError(fmt::format(
        "cannot start a process: {}.\nCheck `ulimit -u` and `ulimit -n`.", std::strerror(errno)));
  }
  int error = 0;
  if (pid == 0) {
    signal(SIGCHLD, on_child);
    sigprocmask(SIG_SETMASK, &inherited, nullptr);
    if (is_traced) ptrace(PTRACE_TRACEME, 0, nullptr, nullptr);
    execvp(program.path.c_str(), arguments.data());  // Hands a script with no #! line to sh.
    error = errno;
    _exit(write(report[1], &error, sizeof error) < 0 ? 125 : 126);
  }
  close(report[1]);
  const bool failed = read(report[0], &error, sizeof error) == sizeof error;
  close(report[0]);
  if (!failed) return pid;
  waitpid(pid, nullptr, 0);
  return ExecFailure(command[0], error);
}

absl::StatusOr<LaunchResult> Launch(const LaunchRequest& request,
                                    absl::FunctionRef<void(const std::string&)> warn) {
  // Past what loading this program takes, the time so far is that of whatever called exec.
  constexpr std::uint64_t kLongestLoadNs = 6'000'000;
  const std::uint64_t others_cpu_ns = std::max(OwnCpuNs(), kLongestLoadNs) - kLongestLoadNs;
  const Job job = FindJob(os::Variable);
  recording::Launch launch = DescribeLaunch(request, job);
  recording::SamplerConfig config{
      .trace_limit_bytes = request.trace_limit_bytes,
      .high_vectors_offset = HighVectorsOffset(),
      .track_heap = request.track_heap,
      .has_cpu_ticks = HasSteadyCpuTicks(),
      .launcher_pid = getpid(),
      .budget_ppm = static_cast<std::uint32_t>(std::lround(1e6 * request.budget)),
      .signal_ns = EstimateSignalNs()};
  const absl::Status planned = PlanEvents(request.measures, config, launch);
  if (!planned.ok()) return OwnFailure(planned);
  absl::StatusOr<Program> program = FindProgram(request.command[0]);
  if (!program.ok()) return program.status();
  if (!program->why_unsampled.empty()) launch.notes.push_back(program->why_unsampled);
  const absl::StatusOr<std::filesystem::path> library = FindSamplerLibrary();
  if (!library.ok()) return OwnFailure(library.status());
  const absl::StatusOr<std::optional<MpiAddOn>> mpi =
      ChooseMpiAddOn(program->path, library->parent_path(), os::Variable);
  if (!mpi.ok()) return OwnFailure(mpi.status());
  if (*mpi) launch.mpi = (*mpi)->abi;
  absl::StatusOr<std::unique_ptr<CallCounter>> counter = nullptr;
  if (!request.counted.empty())
    counter = CallCounter::Prepare(request.counted, program->path, request.budget);
  if (!counter.ok()) return OwnFailure(counter.status());
  const absl::StatusOr<std::unique_ptr<SharedSegment>> created = SharedSegment::Create(config);
  if (!created.ok()) return OwnFailure(created.status());
  const SharedSegment& segment = **created;
  absl::StatusOr<RunDirectory> directory =
      ClaimRunDirectory(request.directory, request.command[0], job);
  if (!directory.ok()) return OwnFailure(directory.status());
  const bool is_outside = program->is_static && request.outside != nullptr;
  if (is_outside) SampleFromOutside(request, *directory, segment, *program, launch);

  const recording::ClockRecord start = ReadBothClocks(config.has_cpu_ticks);
  if (absl::Status wrote = WriteLaunch(*directory, launch); !wrote.ok()) return wrote;
  if (job.rank == 0) std::ranges::for_each(launch.notes, warn);
  SetEnvironment(*program, *library, *mpi, segment);
  const absl::StatusOr<pid_t> pid =
      StartProgram(*program, request.command, *counter && (*counter)->needs_stop());
  if (!pid.ok()) {
    AbandonRunDirectory(*directory);
    return pid.status();
  }
  std::vector<int> kept = *counter ? (*counter)->Start(*pid) : std::vector<int>();
  kept.push_back(STDERR_FILENO);
  DropInheritedDescriptors(kept);

  Drainer drainer(segment, directory->launch_path, start);
  recording::Outcome outcome;
  const int status = RecordUntilExit(*pid, segment, drainer, outcome);
  if (*counter) std::exchange(*counter, nullptr)->Finish(outcome);
  const std::uint64_t foreign_ns = others_cpu_ns + outcome.program_cpu_ns;
  outcome.launcher_cpu_ns = std::max(OwnCpuNs(), foreign_ns) - foreign_ns;
  if (launch.from_outside) request.outside->Finish(outcome);
  outcome.processes_remain = drainer.ProcessesRemain();
  if (!outcome.processes_remain) drainer.EndAll();
  if (const absl::Status wrote = WriteOutcome(directory->launch_file, drainer, outcome);
      !wrote.ok()) {
    warn(ExplainFailedWrite(wrote));
  }
  if (outcome.processes_remain || drainer.ImageIsExpected()) {
    Detach(segment, drainer, directory->launch_file, outcome);
  }
  return LaunchResult{job, directory->shown, status,
                      launch.from_outside || segment.header().last_serial != 0};
}

void RunApart(absl::FunctionRef<void()> work) {
  const pid_t child = fork();
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    prctl(PR_SET_DUMPABLE, 0);
    [&]() noexcept { work(); }();
    _exit(0);
  }
  sigset_t awaited;
  sigemptyset(&awaited);
  for (const int number : {SIGCHLD, SIGINT, SIGQUIT, SIGTERM, SIGHUP}) sigaddset(&awaited, number);
  while (child > 0 && waitpid(child, nullptr, WNOHANG) == 0) {
    const int number = sigwaitinfo(&awaited, nullptr);
    if (number > 0 && number != SIGCHLD) kill(child, SIGKILL);
  }
}

void EndLike(int wait_status) {
  if (WIFSIGNALED(wait_status)) {
    prctl(PR_SET_DUMPABLE, 0);  // A core of the launcher would replace the program's.
    signal(WTERMSIG(wait_status), SIG_DFL);
    kill(getpid(), WTERMSIG(wait_status));
    Unblock(WTERMSIG(wait_status));
  }
  _exit(WIFEXITED(wait_status) ? WEXITSTATUS(wait_status) : 128 + WTERMSIG(wait_status));
}

}  // namespace stallprof::collect
