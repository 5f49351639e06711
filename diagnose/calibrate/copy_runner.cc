#include "diagnose/calibrate/copy_runner.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <map>
#include <sstream>

#include "diagnose/kernels/paces.h"
#include "recording/decoder.h"
#include "recording/launch.h"

namespace stallprof::diagnose {
namespace {

namespace fs = std::filesystem;

double Seconds(std::uint64_t nanoseconds) { return 1e-9 * static_cast<double>(nanoseconds); }

class Tally : public recording::RecordVisitor {
 public:
  Tally(double from_seconds, Cost& cost) : from_seconds_(from_seconds), cost_(cost) {}

  void OnSample(const recording::DecodedSample& sample) override {
    if (sample.record.event != 0 || Seconds(sample.record.time_ns) < from_seconds_) return;
    ++cost_.observation.samples;
    cost_.events += static_cast<double>(sample.record.weight);
  }

  // A kernel's work is known, so its sampler's time is not needed to tell.
  void OnThreadClock(const recording::ThreadClockRecord& record) override {
    std::uint64_t& counted = sampler_ns_[record.tid];
    if (from_seconds_ != 0 || record.sampler_ns <= counted) return;
    cost_.observation.sampler_seconds += Seconds(record.sampler_ns - counted);
    counted = record.sampler_ns;
  }

  void OnLoss(const recording::LossRecord& record) override {
    if (record.cause != recording::LossRecord::kSamples) return;
    cost_.observation.lost += static_cast<std::int64_t>(record.count);
  }

 private:
  double from_seconds_;
  Cost& cost_;
  std::map<std::uint32_t, std::uint64_t> sampler_ns_;
};

// Sets `start_seconds` to when the kernel began to time itself.
bool ReadPace(const std::string& output, double& start_seconds, Cost& cost) {
  std::istringstream last_line(output.substr(output.rfind('\n', output.size() - 2) + 1));
  return last_line >> start_seconds >> cost.earlier_launcher_seconds >> cost.work >>
             cost.observation.program_seconds &&
         cost.work > 0;
}

}  // namespace

absl::Status CopyRunner::ReadRun(const fs::path& directory, double from_seconds, Cost& cost) {
  std::optional<recording::Outcome> outcome;
  std::string why = "no process took the sampler in.";
  bool is_sampled = false;
  std::error_code ignored;
  for (const fs::directory_entry& file : fs::directory_iterator(directory, ignored)) {
    if (file.path().extension() == recording::kProcessExtension) {
      Tally tally(from_seconds, cost);
      std::size_t chunks = std::numeric_limits<std::size_t>::max();
      is_sampled |= recording::Decode(file.path(), tally, chunks).ok();
    } else if (file.path().extension() == recording::kLaunchExtension) {
      const absl::StatusOr<recording::LaunchFile> read = recording::ReadLaunchFile(file.path());
      if (!read.ok() || !read->launch) continue;
      outcome = read->outcome;
      if (!read->launch->notes.empty()) why = read->launch->notes.back();
    }
  }
  if (!outcome || outcome->unwritten_samples != 0) {
    return absl::FailedPreconditionError(
        "its recording is incomplete.\nSet TMPDIR to a directory with room.");
  }
  if (!is_sampled) return absl::FailedPreconditionError(why);
  left_processes_ |= outcome->processes_remain;
  Observation& observation = cost.observation;
  const double whole_seconds = std::max(Seconds(outcome->program_cpu_ns), 1e-6);
  if (from_seconds == 0) observation.program_seconds = whole_seconds;
  observation.launcher_seconds =
      (Seconds(outcome->launcher_cpu_ns) - cost.earlier_launcher_seconds) *
      observation.program_seconds / whole_seconds;
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Cost>> CopyRunner::RunAtOnce(const Workload& workload,
                                                        const std::vector<RunOptions>& copies) {
  const bool is_kernel = !workload.kernel.empty();
  const auto count = static_cast<double>(copies.size());
  const fs::path runs = workbench_.directory() / "runs";
  std::error_code ignored;
  fs::remove(workbench_.directory() / kernels::kGateFile, ignored);
  fs::remove_all(runs, ignored);
  fs::create_directory(runs, ignored);
  const std::vector<std::string> plain =
      is_kernel
          ? std::vector<std::string>{own_.kernels, workload.kernel, std::to_string(copies.size()),
                                     std::to_string(count * workload.seconds_per_copy)}
          : workload.command;
  CoRun co_run{.core = workload.core,
               .directory = is_kernel ? workbench_.directory() : fs::path(),
               .shares_input = workload.shares_input,
               .keeps_output = is_kernel,
               .patience_seconds = count * workload.patience_seconds_per_copy};
  for (std::size_t i = 0; i < copies.size(); ++i) {
    std::vector<std::string>& command = co_run.commands.emplace_back();
    if (!copies[i].empty()) {
      command = {own_.stallprof, "run", "-q", "-o", runs / std::to_string(i)};
      command.insert(command.end(), copies[i].begin(), copies[i].end());
      command.emplace_back("--");
    }
    command.insert(command.end(), plain.begin(), plain.end());
  }
  const absl::StatusOr<std::vector<Ending>> endings = RunTogether(co_run, workbench_, on_wait_);
  if (!endings.ok()) return endings.status();

  std::vector<Cost> costs(copies.size());
  for (std::size_t i = 0; i < copies.size(); ++i) {
    Cost& cost = costs[i];
    double from_seconds = 0;
    cost.observation.program_seconds = (*endings)[i].cpu_seconds;
    if (is_kernel && !ReadPace((*endings)[i].last_output, from_seconds, cost)) {
      return absl::FailedPreconditionError("it did not print its pace.\nBuild stallprof again.");
    }
    cost.observation.seconds = cost.observation.program_seconds;
    if (copies[i].empty()) continue;
    if (absl::Status read = ReadRun(runs / std::to_string(i), from_seconds, cost); !read.ok()) {
      return read;
    }
  }
  return costs;
}

absl::StatusOr<std::vector<Cost>> CopyRunner::Run(const Workload& workload,
                                                  const std::vector<RunOptions>& copies) {
  if (workload.core) return RunAtOnce(workload, copies);
  std::vector<Cost> costs;
  for (const RunOptions& copy : copies) {
    absl::StatusOr<std::vector<Cost>> one = RunAtOnce(workload, {copy});
    if (!one.ok()) return one;
    costs.push_back(one->front());
  }
  return costs;
}

absl::StatusOr<std::vector<double>> CopyRunner::MeasureStartUp(int core) {
  constexpr int kPairs = 10;
  const Workload nothing{
      .command = {own_.kernels, "nothing"}, .core = core, .patience_seconds_per_copy = 60};
  std::vector<double> added;
  for (int pair = 0; pair < kPairs; ++pair) {
    const absl::StatusOr<std::vector<Cost>> costs = Run(nothing, {{}, Baseline(true).Options()});
    if (!costs.ok()) return costs.status();
    added.push_back(costs->back().observation.seconds - costs->front().observation.seconds);
  }
  return added;
}

}  // namespace stallprof::diagnose
