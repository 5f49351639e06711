#include "diagnose/calibrate/calibration.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sched.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <random>

#include "collect/program.h"
#include "diagnose/calibrate/conclusion.h"
#include "diagnose/calibrate/copy_runner.h"
#include "diagnose/calibrate/schedule.h"
#include "report/units.h"

namespace stallprof::diagnose {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::array kKernels = {"compute", "memory", "deep-stacks", "malloc", "threads", "faults"};
constexpr double kLeastPatienceSeconds = 30;

bool Exercises(std::string_view kernel, const ChosenEvent& event) {
  if (event.counts_time) return kernel != "faults";
  return kernel == (event.source == "hardware" ? "memory" : "faults");
}

// The scheduler has chosen an idle core for this process, if there is one. On a hybrid CPU most
// events count only on the performance cores, which come first.
int ChooseCore(const events::Machine& machine) {
  cpu_set_t allowed;
  if (machine.IsHybrid() && sched_getaffinity(0, sizeof allowed, &allowed) == 0) {
    for (int core = 0; core < CPU_SETSIZE; ++core) {
      if (CPU_ISSET(core, &allowed)) return core;
    }
  }
  return std::max(sched_getcpu(), 0);
}

bool InputIs(mode_t type) {
  struct stat input {};
  return fstat(STDIN_FILENO, &input) == 0 && (input.st_mode & S_IFMT) == type;
}

// In a kernel's short run, all that the launcher does for the baseline is starting and ending.
void ChargeLauncher(Subject& subject) {
  for (Series& series : subject.series) {
    Observation& last = series.rounds.back();
    last.seconds += last.launcher_seconds - subject.baseline.rounds.back().launcher_seconds;
  }
}

class Calibrator {
 public:
  Calibrator(const CalibrationRequest& request, const CalibrationListener& listener,
             events::Resolver& resolver, const OwnPrograms& own, Workbench& workbench)
      : request_(request),
        listener_(listener),
        resolver_(resolver),
        workbench_(workbench),
        runner_(own, workbench, [this] { ShowProgress(); }),
        core_(ChooseCore(resolver.machine())),
        budget_(request.seconds, !request.command.empty()) {
    result_.command = request.command;
  }

  absl::StatusOr<Measurements> Run(const std::vector<ChosenEvent>& events,
                                   std::vector<std::string> notes) {
    result_.notes = std::move(notes);
    absl::Status status = request_.command.empty() ? PlanKernels(events) : PlanProgram(events);
    if (status.ok()) status = RunRounds();
    listener_.on_progress("");
    if (!status.ok()) return status;
    AddClosingNotes();
    return std::move(result_);
  }

 private:
  double Elapsed() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

  // `cause` has a clause, then any output, and perhaps a remedy of its own.
  absl::Status Explained(const absl::Status& cause, const Workload& workload,
                         std::string_view remedy) const {
    const bool is_whole = absl::IsFailedPrecondition(cause) || absl::IsCancelled(cause);
    return {
        cause.code(),
        fmt::format(
            "cannot calibrate on {}: {}{}{}",
            workload.kernel.empty() ? workload.command[0] : "the " + workload.kernel + " kernel",
            std::string(cause.message()), is_whole ? "" : "\n", is_whole ? "" : remedy)};
  }

  absl::StatusOr<std::vector<Cost>> RunCopies(const Workload& workload,
                                              const std::vector<RunOptions>& copies) {
    absl::StatusOr<std::vector<Cost>> costs = runner_.Run(workload, copies);
    if (costs.ok()) return costs;
    if (!workload.kernel.empty())
      return Explained(costs.status(), workload, "See `stallprof doctor`.");
    return Explained(costs.status(), workload,
                     workload.core && copies.size() > 1
                         ? "It ran well alone. If its copies get in each other's way, or its "
                           "threads need a core each, add --serial."
                         : "It ran well the first time. It must be able to run again and again, "
                           "also under `stallprof run`.");
  }

  // A counted event's periods depend on how often it happens, which one short run tells.
  absl::StatusOr<std::vector<Setting>> SettingsFor(const ChosenEvent& event,
                                                   const Workload& workload) {
    if (event.counts_time) return Frequencies(event, resolver_, result_.notes);
    const absl::StatusOr<std::vector<Cost>> pilot = RunCopies(workload, {{"-e", event.name}});
    if (!pilot.ok()) return pilot.status();
    const Cost& cost = pilot->front();
    if (cost.events > 0) {
      return Periods(event, cost.events / cost.observation.program_seconds, result_.notes);
    }
    result_.notes.push_back(fmt::format(
        "{} was not measured, since {} gave no sample of it.", event.name,
        workload.kernel.empty() ? "the program" : "the " + workload.kernel + " kernel"));
    return std::vector<Setting>();
  }

  absl::Status AddSubject(const Workload& workload, const std::vector<ChosenEvent>& events) {
    Subject subject{workload.kernel};
    if (subject.name.empty()) subject.name = std::filesystem::path(workload.command[0]).filename();
    for (const ChosenEvent& event : events) {
      if (!workload.kernel.empty() && !Exercises(workload.kernel, event)) continue;
      const absl::StatusOr<std::vector<Setting>> settings = SettingsFor(event, workload);
      if (!settings.ok()) return settings.status();
      for (const Setting& setting : *settings) subject.series.push_back({setting});
    }
    if (subject.series.empty()) return absl::OkStatus();
    result_.subjects.push_back(std::move(subject));
    workloads_.push_back(workload);
    return absl::OkStatus();
  }

  std::size_t CopiesPerRound() const {
    std::size_t copies = 0;
    for (const Subject& subject : result_.subjects) {
      for (const std::size_t size : Batches(subject.series.size() + 2, copies_at_once_)) {
        copies += size + 2;
      }
    }
    return copies;
  }

  absl::Status NothingToMeasure() const {
    return absl::FailedPreconditionError(
        fmt::format("there is nothing to calibrate. {}\nName another event, or a program that "
                    "causes this one.",
                    fmt::join(result_.notes, " ")));
  }

  absl::Status PlanKernels(const std::vector<ChosenEvent>& events) {
    std::vector<std::string> names(events.size());
    std::ranges::transform(events, names.begin(), &ChosenEvent::name);
    listener_.on_plan(fmt::format(
        "measuring the cost of {} on built-in kernels, which keeps CPU {} busy for about {}.",
        fmt::join(names, ", "), core_, DurationText(budget_.wanted_seconds())));
    for (const char* kernel : kKernels) {
      const Workload pilot{.kernel = kernel,
                           .seconds_per_copy = 0.05,
                           .core = core_,
                           .patience_seconds_per_copy = kLeastPatienceSeconds};
      if (absl::Status added = AddSubject(pilot, events); !added.ok()) return added;
    }
    if (workloads_.empty()) return NothingToMeasure();
    for (Workload& workload : workloads_) {
      workload.seconds_per_copy = budget_.KernelSeconds(CopiesPerRound());
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Trial> Try(const Workload& workload) {
    const char* input = workload.shares_input ? "Each run reads the file on standard input."
                        : InputIs(S_IFIFO)
                            ? "Its input is empty: a pipe can be read only once, so use < FILE."
                            : "Its input is empty.";
    listener_.on_plan(fmt::format(
        "{} will be run many times, with its output discarded. {} First it runs alone, for at most "
        "{}.",
        CommandText(workload.command), input, DurationText(budget_.TrialSeconds())));
    // Progress is not shown, since that would count as the program's writing.
    absl::StatusOr<Trial> trial = TryAlone({.commands = {workload.command},
                                            .shares_input = workload.shares_input,
                                            .patience_seconds = budget_.TrialSeconds()},
                                           workbench_, [] {});
    if (trial.ok()) return trial;
    return Explained(trial.status(), workload,
                     absl::IsDeadlineExceeded(trial.status())
                         ? "It has to run dozens of times. Give it a smaller input, or allow more "
                           "time with --duration."
                         : "It has to end with status 0, and with no one to answer it.");
  }

  absl::Status PlanProgram(const std::vector<ChosenEvent>& events) {
    Workload workload{.command = request_.command, .shares_input = InputIs(S_IFREG)};
    const absl::StatusOr<Trial> trial = Try(workload);
    if (!trial.ok()) return trial.status();
    workload.patience_seconds_per_copy =
        kLeastPatienceSeconds + 10 * std::max(trial->wall_seconds, trial->cpu_seconds);
    if (absl::Status added = AddSubject(workload, events); !added.ok()) return added;
    if (workloads_.empty()) return NothingToMeasure();

    const Arrangement arrangement = Arrange(*trial, request_.company, AvailableBytes());
    copies_at_once_ = arrangement.copies_at_once;
    result_.ran_together = copies_at_once_ > 1;
    if (result_.ran_together) workloads_[0].core = core_;
    NoteArrangement(arrangement, *trial);
    return AnnounceRounds(arrangement, *trial);
  }

  void NoteArrangement(const Arrangement& arrangement, const Trial& trial) {
    constexpr double kParallel = 1.3;
    if (!arrangement.why_serial.empty()) {
      result_.notes.push_back(
          fmt::format("The copies ran one after another, since {}.", arrangement.why_serial));
    }
    if (result_.ran_together && trial.cpu_seconds > kParallel * trial.wall_seconds) {
      result_.notes.push_back(fmt::format(
          "Alone the program kept {:.1f} cores busy, but here its threads shared one. --serial "
          "gives it them all, with more noise.",
          trial.cpu_seconds / trial.wall_seconds));
    }
  }

  absl::Status AnnounceRounds(const Arrangement& arrangement, const Trial& trial) {
    const std::vector<std::size_t> batches =
        Batches(result_.subjects[0].series.size() + 2, copies_at_once_);
    round_seconds_ = RoundSeconds(trial, batches, result_.ran_together);
    const std::size_t rounds = budget_.Rounds(round_seconds_);
    const std::string runs =
        report::FormatCount(static_cast<std::int64_t>(rounds * CopiesPerRound()));
    const std::string duration = DurationText(static_cast<double>(rounds) * round_seconds_);
    if (!budget_.Affords(round_seconds_)) {
      return absl::FailedPreconditionError(fmt::format(
          "cannot calibrate on {}: it takes {}, so even {} runs would take {}.\nGive it a smaller "
          "input, choose one event with -e, or allow that time with --duration.",
          request_.command[0], report::FormatSeconds(trial.wall_seconds), runs, duration));
    }
    std::string manner = fmt::format("{} at a time on CPU {}", batches[0] + 2, core_);
    if (!result_.ran_together) manner = "one after another";
    if (!arrangement.why_serial.empty()) {
      manner += fmt::format(
          " since {} (--together overrides that; without it, only a quiet machine will give a "
          "rate)",
          arrangement.why_serial);
    }
    listener_.on_plan(fmt::format("it took {} and {}. Now about {} runs in {}, {}.",
                                  report::FormatSeconds(trial.wall_seconds),
                                  report::FormatBytes(trial.peak_bytes), runs, duration, manner));
    return absl::OkStatus();
  }

  // Runs two plain copies and one for each series, and returns the control.
  absl::StatusOr<double> RunBatch(const Workload& workload, std::span<Series* const> batch) {
    std::vector<std::size_t> places(batch.size() + 2);  // The plain ones' are last.
    std::iota(places.begin(), places.end(), 0);
    std::ranges::shuffle(places, random_);
    std::vector<RunOptions> copies(places.size());
    for (std::size_t i = 0; i < batch.size(); ++i) copies[places[i]] = batch[i]->setting.Options();
    const absl::StatusOr<std::vector<Cost>> costs = RunCopies(workload, copies);
    if (!costs.ok()) return costs.status();
    const auto pace = [&](std::size_t i) {
      const Cost& cost = (*costs)[places[batch.size() + i]];
      return std::max(cost.observation.seconds, 1e-6) / cost.work;
    };
    for (std::size_t i = 0; i < batch.size(); ++i) {
      const Cost& cost = (*costs)[places[i]];
      batch[i]->rounds.emplace_back(cost.observation).plain_seconds =
          cost.work * std::midpoint(pace(0), pace(1));
    }
    return (pace(0) - pace(1)) / std::midpoint(pace(0), pace(1));
  }

  absl::Status RunRound(const Workload& workload, Subject& subject) {
    std::vector<Series*> all = {&subject.baseline, &subject.without_heap};
    for (Series& series : subject.series) all.push_back(&series);
    std::size_t first = 0;
    for (const std::size_t size : Batches(all.size(), copies_at_once_)) {
      const absl::StatusOr<double> control = RunBatch(workload, {&all[first], size});
      if (!control.ok()) return control.status();
      // One for each round, so that its interval is as wide as theirs.
      if (first == 0) subject.controls.push_back(*control);
      first += size;
    }
    if (!workload.kernel.empty()) ChargeLauncher(subject);
    return absl::OkStatus();
  }

  absl::Status RunRounds() {
    absl::StatusOr<std::vector<double>> start_up = runner_.MeasureStartUp(core_);
    if (!start_up.ok()) {
      return Explained(start_up.status(), {.kernel = "empty"}, "See `stallprof doctor`.");
    }
    result_.start_up_seconds = *std::move(start_up);
    start_ = Clock::now();
    for (round_ = 1;; ++round_) {
      for (std::size_t i = 0; i < workloads_.size(); ++i) {
        if (absl::Status ran = RunRound(workloads_[i], result_.subjects[i]); !ran.ok()) return ran;
      }
      round_seconds_ = Elapsed() / static_cast<double>(round_);
      const std::size_t rounds = budget_.Rounds(round_seconds_);
      if (round_ >= rounds) return absl::OkStatus();
      if (request_.seconds || result_.ran_together ||
          !IsHopeless(result_.subjects[0].controls, rounds, request_.target))
        continue;
      result_.notes.push_back(fmt::format(
          "It stopped after {} of {} rounds, since the rest could not have overcome the noise.",
          round_, rounds));
      return absl::OkStatus();
    }
  }

  void ShowProgress() const {
    if (round_ == 0) return;
    const std::size_t rounds = std::max(budget_.Rounds(round_seconds_), round_);
    const double seconds = round_seconds_ == 0 ? budget_.wanted_seconds()
                                               : static_cast<double>(rounds) * round_seconds_;
    listener_.on_progress(
        fmt::format("round {}, about {} left", round_, DurationText(seconds - Elapsed())));
  }

  void AddClosingNotes() {
    if (runner_.left_processes()) {
      result_.notes.emplace_back(
          "The program left processes running. They were ended, and their time is not counted.");
    }
    for (const Subject& subject : result_.subjects) {
      for (const Series& series : subject.series) {
        const Point point = PointOf(series, subject);
        if (100 * point.lost <= point.samples) continue;
        result_.notes.push_back(
            fmt::format("Over 1% of the samples of {} were lost at {}, which makes the others seem "
                        "to cost more.",
                        series.setting.event, series.setting.Label()));
      }
    }
    std::vector<std::string> notes;  // Each kernel may have added the same one.
    for (std::string& note : result_.notes) {
      if (std::ranges::count(notes, note) == 0) notes.push_back(std::move(note));
    }
    result_.notes = std::move(notes);
  }

  const CalibrationRequest& request_;
  const CalibrationListener& listener_;
  events::Resolver& resolver_;
  Workbench& workbench_;
  CopyRunner runner_;
  int core_;
  Budget budget_;
  std::size_t copies_at_once_ = kMostCopies;
  std::vector<Workload> workloads_;  // One for each subject.
  Measurements result_;
  std::mt19937 random_;
  Clock::time_point start_;
  std::size_t round_ = 0;
  double round_seconds_ = 0;  // 0 while it is not known.
};

}  // namespace

absl::StatusOr<Measurements> Calibrate(const CalibrationRequest& request,
                                       const CalibrationListener& listener) {
  const absl::StatusOr<OwnPrograms> own = FindOwnPrograms();
  if (!own.ok()) return own.status();
  if (!request.command.empty()) {
    const absl::StatusOr<collect::Program> program = collect::FindProgram(request.command[0]);
    if (!program.ok()) return program.status();
  }
  const events::MetricFiles files = events::FindMetricFiles();
  events::Resolver resolver(events::ThisMachine(), files);
  if (!resolver.book().ok()) return resolver.book().status();
  EventProbe probe(resolver.machine(), files, *resolver.book());
  std::vector<std::string> notes;
  const absl::StatusOr<std::vector<ChosenEvent>> events =
      ChooseEvents(request.events, resolver, probe, notes);
  if (!events.ok()) return events.status();
  const absl::StatusOr<std::unique_ptr<Workbench>> workbench = Workbench::Create();
  if (!workbench.ok()) return workbench.status();
  return Calibrator(request, listener, resolver, *own, **workbench).Run(*events, std::move(notes));
}

}  // namespace stallprof::diagnose
