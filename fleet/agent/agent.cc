#include "fleet/agent/agent.h"

#include <absl/strings/numbers.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <malloc.h>
#include <pwd.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <csignal>

#include "collect/clocks.h"
#include "fleet/agent/governor.h"
#include "fleet/agent/stolen_time.h"
#include "fleet/agent/tallier.h"
#include "fleet/private_files.h"
#include "os/files.h"

namespace stallprof::fleet {
namespace {

using namespace std::chrono_literals;

constexpr std::uint64_t kNsInSecond = 1'000'000'000;
// Waking with cold caches costs more than the samples do, but a brief process is gone after long.
constexpr std::chrono::nanoseconds kLongestSleep = 400ms;
constexpr std::uint64_t kReviewNs = 2 * kNsInSecond;
constexpr std::uint64_t kSaveNs = 10 * kNsInSecond;
constexpr std::uint64_t kCountersLeftNs =
    10 * kNsInSecond;  // After a job was last seen to use any.
constexpr std::uint64_t kIdleProcessNs = 300 * kNsInSecond;
constexpr double kKernelSampleSeconds = 10e-6;  // Assumed: the job's own thread pays it, unseen.

absl::StatusOr<std::optional<unsigned>> UidOf(const std::string& user) {
  if (user.empty()) return std::nullopt;
  if (const passwd* entry = getpwnam(user.c_str())) return entry->pw_uid;
  if (unsigned uid = 0; absl::SimpleAtoi(user, &uid)) return uid;
  return absl::NotFoundError(
      fmt::format("there is no user called {}.\nGive a name that `id` knows, or a UID.", user));
}

absl::StatusOr<os::Descriptor> ClaimStateDirectory(const Settings& settings) {
  const std::filesystem::path& directory = settings.state_directory;
  absl::Status status;
  for (const std::string& store : settings.stores) {
    if (status.ok() && !IsUrl(store)) status = MakePrivateDirectory(store);
  }
  for (const char* part : {"", "spool", "names"}) {
    if (status.ok()) status = MakePrivateDirectory(directory / part);
  }
  if (!status.ok()) return status;
  os::Descriptor lock(
      open((directory / "lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600));
  if (lock.is_open() && flock(lock.get(), LOCK_EX | LOCK_NB) == 0) return lock;
  if (errno != EWOULDBLOCK) {
    return absl::UnavailableError(fmt::format(
        "cannot lock {}: {}.\nThe state_directory must be on a local disk, and all in it the "
        "agent's own.",
        (directory / "lock").string(), std::strerror(errno)));
  }
  return absl::AlreadyExistsError(fmt::format(
      "another agent is using {}.\nStop it, or give this one another --store or state_directory.",
      directory.string()));
}

// Before any thread starts. Its memory holds parts of users' stacks, so it leaves no core dump.
os::Descriptor PrepareProcess() {
  umask(077);
  mallopt(M_ARENA_MAX, 1);
  const rlimit no_core{};
  setrlimit(RLIMIT_CORE, &no_core);
  prctl(PR_SET_DUMPABLE, 0);
  if (rlimit files{}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  sigset_t stops;
  sigemptyset(&stops);
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction inherited {};
    sigaction(number, nullptr, &inherited);
    if (number != SIGHUP || inherited.sa_handler != SIG_IGN) sigaddset(&stops, number);
  }
  sigprocmask(SIG_BLOCK, &stops, nullptr);
  return os::Descriptor(signalfd(-1, &stops, SFD_CLOEXEC | SFD_NONBLOCK));
}

CounterPlan OpenCounters(const Settings& settings, CpuEvents& events, const Log& log) {
  if (!settings.counters) return {};
  CounterPlan plan(events::ThisMachine());
  const auto opens = [&events](const events::CounterGroup& group) {
    return events.AddGroup(group.events);
  };
  if (!plan.groups().empty() && std::ranges::all_of(plan.groups(), opens)) return plan;
  log(fmt::format(
      "there will be no IPC or MFLIP/s: {}.",
      plan.groups().empty() ? plan.why_none() : "the counters cannot be opened on every CPU"));
  return {};
}

class Agent {
 public:
  Agent(const Settings& settings, CpuEvents& events, std::optional<unsigned> uid,
        std::vector<std::unique_ptr<Store>> stores, const Log& log)
      : settings_(settings),
        log_(log),
        events_(events),
        counters_(OpenCounters(settings, events, log)),
        files_(errands_, settings.state_directory / "names"),
        processes_(errands_, files_, uid, !counters_.groups().empty()),
        tallier_(processes_, files_, counters_,
                 static_cast<std::size_t>(0.2e6 * settings.memory_mb)),
        governor_(settings.hertz, settings.cpu_percent / 100 * static_cast<double>(events.cpus()),
                  1e6 * settings.memory_mb),
        batch_(settings.host),
        spool_(settings.state_directory / "spool",
               static_cast<std::int64_t>(1e6 * settings.spool_mb), stores.size()) {
    for (std::unique_ptr<Store>& store : stores) {
      senders_.emplace_back(std::move(store), senders_.size(), spool_, settings, log);
    }
  }

  void Run(const os::Descriptor& signals, std::optional<std::int64_t> duration_ns) {
    const std::uint64_t start_ns = reviewed_ns_ = saved_ns_ = collect::MonotonicNow();
    std::int64_t period = UnixSeconds() / settings_.send_every;
    SetCounters(start_ns);
    WriteHealth();
    for (signalfd_siginfo signal{}; read(signals.get(), &signal, sizeof signal) < 0;) {
      const std::int64_t left_ns =
          duration_ns ? *duration_ns - static_cast<std::int64_t>(collect::MonotonicNow() - start_ns)
                      : INT64_MAX;
      if (left_ns <= 0) break;
      events_.Sleep(std::min(kLongestSleep, std::chrono::nanoseconds(left_ns)),
                    std::array{signals.get(), errands_.descriptor()});
      const std::uint64_t now_ns = Gather();
      const bool is_large = static_cast<double>(batch_.bytes()) > 0.04e6 * settings_.memory_mb;
      const std::int64_t last_period = std::exchange(period, UnixSeconds() / settings_.send_every);
      if (period != last_period || is_large) Seal(now_ns);
      if (now_ns > reviewed_ns_ + kReviewNs) Review(now_ns);
      if (now_ns < saved_ns_ + kSaveNs) continue;
      saved_ns_ = now_ns;
      if (!batch_.empty()) Report(spool_.SaveDraft(batch_.Build(stolen_.TruePart()).Packed()));
      WriteHealth();
    }
    Finish();
  }

 private:
  std::uint64_t Gather() {
    const std::uint64_t now_ns = collect::MonotonicNow();
    const auto weight_us = static_cast<std::int64_t>((events_.period_ns() + 500) / 1000);
    for (KernelRecord& record : events_.Take(now_ns)) {
      if (std::holds_alternative<KernelRecord::Sample>(record.what))
        stolen_.AddSample(1 / governor_.hertz());
      tallier_.Add(std::move(record), weight_us);
    }
    errands_.Collect();
    tallier_.Settle(batch_);
    SetCounters(now_ns);
    return now_ns;
  }

  // The kernel would put the agent's counters before a job's. One group counts at a time.
  void SetCounters(std::uint64_t now_ns) {
    const std::optional<std::uint64_t> seen_ns = processes_.counters_seen_ns();
    const bool was_counting = is_counting_;
    is_counting_ = !is_stopped_ && !counters_.groups().empty() &&
                   (!seen_ns || now_ns > *seen_ns + kCountersLeftNs);
    counter_handovers_ += was_counting && !is_counting_ && !is_stopped_ ? 1 : 0;
    events_.SetGroup(is_counting_ ? std::optional(now_ns / kNsInSecond % counters_.groups().size())
                                  : std::nullopt);
  }

  void Seal(std::uint64_t now_ns) {
    if (!batch_.empty()) Report(spool_.Seal(batch_.Build(stolen_.TruePart()).Packed()));
    batch_ = BatchBuilder(settings_.host);
    stolen_.Restart();
    saved_ns_ = now_ns;
    for (Sender& sender : senders_) sender.OnSealed();
    WriteHealth();
  }

  void Review(std::uint64_t now_ns) {
    const bool is_short_of_memory = OwnMemoryBytes() > 0.9e6 * settings_.memory_mb;
    processes_.Forget(now_ns, is_short_of_memory ? kReviewNs : kIdleProcessNs);
    if (is_short_of_memory || now_ns / (60 * kNsInSecond) != reviewed_ns_ / (60 * kNsInSecond)) {
      files_.Forget();
      if (is_short_of_memory) files_.cache().ReleaseMemory();
      malloc_trim(0);
    }
    const double spent =
        OwnCpuSeconds() + kKernelSampleSeconds * static_cast<double>(tallier_.figures().samples);
    governor_.Update(static_cast<double>(now_ns - std::exchange(reviewed_ns_, now_ns)) / 1e9,
                     spent - std::exchange(spent_, spent), OwnMemoryBytes());
    events_.SetPeriod(static_cast<std::uint64_t>(1e9 / governor_.hertz()));
    files_.set_is_paused(governor_.is_in_debt());
  }

  void WriteHealth() {
    Health health{tallier_.figures(),       governor_.hertz(), OwnCpuSeconds(), OwnMemoryBytes(),
                  processes_.size(),        errands_.out(),    is_counting_,    counter_handovers_,
                  files_.cache().figures(), spool_.figures()};
    for (const Sender& sender : senders_) health.stores.push_back(sender.figures());
    // One that the operator names is for an exporter to read, and names no user and no job.
    const bool is_named = !settings_.health_file.empty();
    Report(ReplaceFile(is_named ? settings_.health_file : settings_.state_directory / "health.prom",
                       health.Text(),
                       /*is_durable=*/false, is_named ? 0644 : 0600));
  }

  void Report(const absl::Status& status) {
    if (!status.ok() && reported_.insert(std::string(status.message())).second)
      log_(std::string(status.message()));
  }

  void Finish() {
    events_.Stop();
    is_stopped_ = true;
    const Sender::Clock::time_point stop = Sender::Clock::now();
    for (Gather(); tallier_.is_waiting() && Sender::Clock::now() < stop + 3s; Gather()) {
      events_.Sleep(100ms, std::array{errands_.descriptor()});
    }
    tallier_.Settle(batch_, /*is_last=*/true);
    Seal(0);
    for (Sender& sender : senders_) sender.Finish(stop + 15s);
    WriteHealth();
    if (const std::int64_t left = spool_.figures().batches; left > 0) {
      log_(fmt::format("{} batch(es) wait in {}, and go to the store when the agent runs again.",
                       left, (settings_.state_directory / "spool").string()));
    }
  }

  const Settings& settings_;
  const Log& log_;
  CpuEvents& events_;
  CounterPlan counters_;
  Errands errands_;
  CodeFiles files_;
  Processes processes_;
  Tallier tallier_;
  Governor governor_;
  StolenTime stolen_{events_.cgroup_path()};
  BatchBuilder batch_;
  Spool spool_;
  std::list<Sender> senders_;
  std::set<std::string> reported_;
  std::uint64_t reviewed_ns_ = 0;
  std::uint64_t saved_ns_ = 0;
  double spent_ = OwnCpuSeconds();
  bool is_counting_ = false;
  std::int64_t counter_handovers_ = 0;
  bool is_stopped_ = false;
};

}  // namespace

absl::Status RunAgent(const Settings& settings, std::optional<std::int64_t> duration_ns,
                      const Log& log) {
  const absl::StatusOr<std::optional<unsigned>> uid = UidOf(settings.user);
  if (!uid.ok()) return uid.status();
  const os::Descriptor signals = PrepareProcess();
  std::vector<std::unique_ptr<Store>> stores;
  for (const std::string& place : settings.stores) {
    absl::StatusOr<std::unique_ptr<Store>> store =
        StoreAt(place, settings, static_cast<std::size_t>(0.1e6 * settings.memory_mb));
    if (!store.ok()) return store.status();
    stores.push_back(*std::move(store));
  }
  CpuEvents events;
  if (absl::Status opened = events.Open(settings); !opened.ok()) return opened;
  const absl::StatusOr<os::Descriptor> lock = ClaimStateDirectory(settings);
  if (!lock.ok()) return lock.status();
  for (std::size_t i = 0; i < stores.size(); ++i) {
    absl::Status prepared =
        IsUrl(settings.stores[i]) ? absl::OkStatus() : Delivery(*stores[i]).Prepare();
    if (!prepared.ok()) return prepared;
  }
  Agent agent(settings, events, *uid, std::move(stores), log);
  log(fmt::format("sampling {} on {} CPUs at {:g} Hz, for {}.",
                  !settings.cgroup.empty() ? settings.cgroup
                  : *uid                   ? "the processes of " + settings.user
                                           : "all processes",
                  events.cpus(), settings.hertz, fmt::join(settings.stores, " and ")));
  agent.Run(signals, duration_ns);
  return absl::OkStatus();
}

}  // namespace stallprof::fleet
