#include "analysis/parallel.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "analysis/counts.h"
#include "analysis/views.h"
#include "profile/frame_roles.h"

namespace stallprof::analysis {
namespace {

using profile::Id;
using profile::kNoId;
using recording::CallKind;

struct Worker {
  Id thread;
  Id process;
  std::int64_t life_ns;
  std::int64_t queued_ns;
  TimeByKind time;
  std::int64_t start_ns = 0;  // In MPI_Init.

  std::int64_t mpi_ns() const { return time.Sum(recording::IsMpi); }
  std::int64_t openmp_wait_ns() const { return time.Sum(recording::IsOpenMpWait); }
  std::int64_t waits_ns() const { return time[CallKind::kLock] + time[CallKind::kCondition]; }
};

// MPI libraries have threads of their own, which mostly sleep or soon end.
std::vector<Worker> FindWorkers(const Selection& selection, const Calls& calls) {
  const profile::Catalog& catalog = selection.catalog();
  const std::vector<TimeByKind> times = calls.ByThread();
  const auto is_parallel = [&times](Id thread) {
    return times[thread].Sum([](CallKind k) { return recording::IsMpi(k) || IsOpenMp(k); }) > 0;
  };
  const auto life_of = [](const profile::Thread& thread) -> std::int64_t {
    return thread.end_ns - thread.start_ns - thread.paused_ns;
  };
  const auto busy_ns = [&](const profile::Thread& thread) -> std::int64_t {
    const std::int64_t cpu_ns = thread.user_ns + thread.kernel_ns;
    return cpu_ns > life_of(thread) / 10 ? cpu_ns : 0;
  };
  struct Team {
    std::int64_t life_ns = 0;     // Of its longest thread that uses MPI or OpenMP.
    std::int64_t helpers_ns = 0;  // What the other threads computed, if they were busy.
  };
  std::vector<Team> teams(catalog.processes.size());
  for (Id id = 0; id < times.size(); ++id) {
    const profile::Thread& thread = catalog.threads[id];
    Team& team = teams[thread.process];
    if (is_parallel(id)) {
      team.life_ns = std::max(team.life_ns, life_of(thread));
    } else {
      team.helpers_ns += busy_ns(thread);
    }
  }
  std::vector<Worker> workers;
  for (Id id = 0; id < times.size(); ++id) {
    const profile::Thread& thread = catalog.threads[id];
    const Team& team = teams[thread.process];
    const std::int64_t life_ns = life_of(thread);
    // Brief threads count where together they matter, as when each step starts its own.
    const bool helps = busy_ns(thread) > 0 && team.helpers_ns > team.life_ns / 10;
    if (selection.threads()[id] && team.life_ns > 0 && life_ns > 0 && (is_parallel(id) || helps)) {
      workers.push_back({id, thread.process, life_ns, thread.queued_ns.value_or(0), times[id]});
    }
  }
  return workers;
}

// The nearest function on a path that is neither the system's nor MPI's, or else its last.
Id OwnFunction(const profile::Profile& profile, Id path) {
  const profile::Catalog& catalog = profile.catalog();
  for (Id at = path; at != kNoId; at = catalog.paths[at].parent) {
    const profile::Function& function = profile.FunctionOf(at);
    if (function.module == kNoId) continue;
    const std::string& module = catalog.modules[function.module].name;
    if (!IsRuntime(catalog, profile.LocationOf(at)) && !profile::IsMpiLibrary(module) &&
        !profile::IsOpenMpLibrary(module) && !module.starts_with("libopen-pal")) {
      return profile.LocationOf(at).function;
    }
  }
  return profile.LocationOf(path).function;
}

// Compares one process's workers with the mean of the others', function by function.
class Comparison {
 public:
  Comparison(const Selection& selection, const std::vector<Worker>& workers, Id process)
      : selection_(selection), is_own_(selection.threads().size()) {
    for (const Worker& worker : workers) is_own_[worker.thread] = worker.process == process;
    const auto own = std::ranges::count(workers, process, &Worker::process);
    own_scale_ = 1 / static_cast<double>(own);
    others_scale_ = 1 / static_cast<double>(std::ssize(workers) - own);
  }

  void AddCall(const profile::CallRow& row, const profile::CallSite& site) {
    if (site.nested || (site.kind() != CallKind::kIo && site.kind() != CallKind::kSleep)) return;
    by_path_[{site.path, site.kind()}] +=
        Seconds(row.ns) * (is_own_[row.thread] ? own_scale_ : -others_scale_);
  }

  // The others' samples are the totals without this process's, so only those are read.
  void AddSamples(const std::vector<bool>& is_in_call) {
    if (!selection_.event().counts_time) return;
    const std::int64_t event = &selection_.event() - selection_.catalog().events.data();
    for (const profile::Total& total : selection_.totals()) {
      if (is_in_call[total.path]) continue;
      by_path_[{total.path, CallKind::kNone}] -= Seconds(total.tally.weight) * others_scale_;
    }
    profile::Profile::Window window = selection_.window();
    window.threads = is_own_;
    selection_.Check(selection_.profile().ForEachSample(window, [&](Id, const profile::Sample& s) {
      if (s.event != event || is_in_call[s.path]) return;
      by_path_[{s.path, CallKind::kNone}] += Seconds(s.weight) * (own_scale_ + others_scale_);
    }));
  }

  void NameCause(SlowestRank& slowest) const {
    std::map<std::pair<Id, CallKind>, double> by_function;
    for (const auto& [key, seconds] : by_path_) {
      by_function[{OwnFunction(selection_.profile(), key.first), key.second}] += seconds;
    }
    for (const auto& [key, seconds] : by_function) {
      if (seconds <= std::max(slowest.function_seconds, slowest.late_seconds / 10)) continue;
      std::tie(slowest.function, slowest.activity) = key;
      slowest.function_seconds = seconds;
    }
  }

 private:
  const Selection& selection_;
  std::vector<bool> is_own_;
  double own_scale_;
  double others_scale_;
  std::map<std::pair<Id, CallKind>, double> by_path_;  // Seconds beyond the others.
};

// A rank's thread with the most time in MPI speaks for it.
std::vector<const Worker*> Speakers(const std::vector<Worker>& workers) {
  std::vector<const Worker*> speakers;
  for (const Worker& worker : workers) {
    if (worker.mpi_ns() == 0) continue;
    if (speakers.empty() || speakers.back()->process != worker.process) speakers.push_back(&worker);
    if (worker.mpi_ns() > speakers.back()->mpi_ns()) speakers.back() = &worker;
  }
  return speakers;
}

double MpiImbalance(const std::vector<Worker>& workers) {
  const std::vector<const Worker*> speakers = Speakers(workers);
  const auto inside = [](const Worker* worker) {
    return Seconds(worker->mpi_ns() - worker->time[CallKind::kMpiIo] - worker->start_ns);
  };
  double sum = 0;
  if (speakers.empty()) return sum;
  const double least = inside(*std::ranges::min_element(speakers, {}, inside));
  for (const Worker* worker : speakers) sum += inside(worker) - least;
  return sum;
}

std::optional<SlowestRank> FindSlowest(const Selection& selection, const Calls& calls,
                                       const std::vector<Worker>& workers, double span) {
  const std::vector<const Worker*> speakers = Speakers(workers);
  if (speakers.size() < 2) return std::nullopt;
  const auto outside = [](const Worker* worker) { return worker->life_ns - worker->mpi_ns(); };
  const Worker* last = *std::ranges::max_element(speakers, {}, outside);
  const std::optional<std::int64_t> rank = selection.catalog().processes[last->process].rank;
  if (!rank) return std::nullopt;
  const auto excess = [&](auto measure) {
    double sum = 0;
    for (const Worker* worker : speakers) sum += Seconds(measure(last) - measure(worker));
    return sum / static_cast<double>(speakers.size() - 1);
  };
  // Waits for a core are not known by call, so they are taken to fall evenly on a life.
  const auto queued_outside = [&](const Worker* worker) {
    return std::llround(static_cast<double>(worker->queued_ns) * Seconds(outside(worker)) /
                        Seconds(worker->life_ns));
  };
  SlowestRank slowest{.rank = *rank,
                      .late_seconds = excess(outside),
                      .late_share = excess(outside) / span,
                      .queued_seconds = excess(queued_outside)};
  if (!slowest.is_notable()) return slowest;
  Comparison comparison(selection, workers, last->process);
  calls.ForEach([&](const auto& row, const auto& site) { comparison.AddCall(row, site); });
  comparison.AddSamples(PathsInCalls(selection.catalog(), calls,
                                     [](CallKind kind) { return !recording::IsScope(kind); }));
  comparison.NameCause(slowest);
  return slowest;
}

std::optional<WaitingRegion> FindWorstRegion(const Selection& selection) {
  const Table regions = OpenMpView(selection);
  std::optional<WaitingRegion> worst;
  for (const std::vector<Cell>& row : regions.rows) {
    if (regions.At(row, "count") == Cell()) continue;
    const auto seconds = [&](const char* key) { return regions.Get<double>(row, key); };
    if (worst && worst->wait_seconds >= seconds("wait_seconds")) continue;
    const auto& name = regions.Get<std::string>(row, "name");
    worst = {name, name, seconds("wait_seconds"),
             seconds("lock_seconds") + seconds("critical_seconds")};
    if (regions.At(row, "line") == Cell() || regions.At(row, "file") == Cell()) continue;
    const auto& file = regions.Get<std::string>(row, "file");
    worst->place = fmt::format("{}:{}", file.substr(file.rfind('/') + 1),
                               regions.Get<std::int64_t>(row, "line"));
  }
  return worst;
}

void AddStartTimes(const Calls& calls, std::vector<Worker>& workers) {
  calls.ForEach([&workers](const profile::CallRow& row, const profile::CallSite& site) {
    if (site.kind() != CallKind::kMpiStartAndEnd || !site.name.starts_with("MPI_Init")) return;
    const auto worker = std::ranges::lower_bound(workers, row.thread, {}, &Worker::thread);
    if (worker != workers.end() && worker->thread == row.thread) worker->start_ns += row.ns;
  });
}

}  // namespace

std::vector<bool> PathsInCalls(const profile::Catalog& catalog, const Calls& calls,
                               absl::FunctionRef<bool(CallKind)> counts) {
  std::vector<bool> is_site(catalog.paths.size());
  bool has_openmp = false;
  for (const profile::CallSite& site : calls.lists().sites) {
    if (!counts(site.kind()) || site.nested) continue;
    // The barrier that ends a region has the region's own path, so OpenMP goes by its library.
    if (recording::IsOpenMp(site.kind())) {
      has_openmp = true;
    } else {
      is_site[site.path] = true;
    }
  }
  std::vector<bool> is_in_openmp(catalog.paths.size());
  std::vector<bool> is_under_site(catalog.paths.size());
  std::vector<bool> is_inside(catalog.paths.size());
  for (Id path = 0; path < catalog.paths.size(); ++path) {
    const Id parent = catalog.paths[path].parent;
    is_under_site[path] = parent != kNoId && (is_site[parent] || is_under_site[parent]);
    const profile::Location& location = catalog.locations[catalog.paths[path].location];
    const Id module = catalog.functions[location.function].module;
    is_in_openmp[path] =
        has_openmp &&
        ((module != kNoId && profile::IsOpenMpLibrary(catalog.modules[module].name)) ||
         (parent != kNoId && is_in_openmp[parent] &&
          (module == kNoId || IsRuntime(catalog, location))));
    is_inside[path] = is_under_site[path] || is_in_openmp[path];
  }
  return is_inside;
}

std::vector<bool> PathsThatWait(const profile::Catalog& catalog, const Calls& calls,
                                bool is_parallel) {
  return PathsInCalls(catalog, calls, [is_parallel](CallKind kind) {
    return is_parallel && (recording::IsMpi(kind) || recording::IsOpenMpWait(kind));
  });
}

std::vector<bool> PathsInOpenMp(const profile::Catalog& catalog) {
  return PathsUnder(catalog, [&catalog](const profile::Location& location) {
    const profile::Function& function = catalog.functions[location.function];
    return function.name.find("._omp_fn.") != std::string::npos ||
           function.name.find("omp_outlined") != std::string::npos ||
           (function.module != kNoId &&
            profile::IsOpenMpLibrary(catalog.modules[function.module].name));
  });
}

std::optional<ParallelFigures> ParallelFiguresOf(const Selection& selection, const Calls& calls,
                                                 std::size_t fewest_workers) {
  if (!calls.Notes().empty() || !selection.functions().empty()) return std::nullopt;
  std::vector<Worker> workers = FindWorkers(selection, calls);
  if (workers.size() < fewest_workers) return std::nullopt;
  AddStartTimes(calls, workers);
  ParallelFigures figures{.workers = std::ssize(workers)};
  double busy = 0;
  double most_busy = 0;
  double span = 0;
  double queued = 0;
  double running = 0;
  for (const Worker& worker : workers) {
    // The calls that a Fortran statement makes lie inside it.
    const std::int64_t io_ns =
        std::max(worker.time[CallKind::kIo], worker.time[CallKind::kFortranStatement]);
    const std::int64_t mpi_io_ns = worker.time[CallKind::kMpiIo];
    const std::int64_t sleep_ns = worker.time[CallKind::kSleep];
    const double own_busy = std::max(
        Seconds(worker.life_ns - worker.mpi_ns() - worker.openmp_wait_ns() - worker.waits_ns()),
        0.0);
    figures.has_mpi |= worker.mpi_ns() > 0;
    figures.has_openmp |= worker.time.Sum(recording::IsOpenMp) > 0;
    figures.compute += std::max(own_busy - Seconds(io_ns + sleep_ns), 0.0);
    figures.mpi += Seconds(worker.mpi_ns() - mpi_io_ns);
    figures.mpi_start += Seconds(worker.start_ns);
    figures.openmp_wait += Seconds(worker.openmp_wait_ns());
    figures.openmp_idle += Seconds(worker.time[CallKind::kOpenMpIdle]);
    figures.io += Seconds(io_ns + mpi_io_ns);
    figures.blocked += Seconds(worker.waits_ns() + sleep_ns);
    busy += own_busy / static_cast<double>(workers.size());
    most_busy = std::max(most_busy, own_busy);
    span = std::max(span, Seconds(worker.life_ns - worker.start_ns));
    const profile::Thread& thread = selection.catalog().threads[worker.thread];
    queued += Seconds(worker.queued_ns);
    running += Seconds(thread.user_ns + thread.kernel_ns);
  }
  if (most_busy <= 0 || span <= 0) return std::nullopt;
  figures.load_balance = busy / most_busy;
  figures.efficiency = busy / span;
  figures.queued_share = queued > 0 ? queued / (queued + running) : 0;
  figures.mpi_imbalance = MpiImbalance(workers);
  figures.slowest = FindSlowest(selection, calls, workers, span);
  if (figures.has_openmp) figures.region = FindWorstRegion(selection);
  return figures;
}

}  // namespace stallprof::analysis
