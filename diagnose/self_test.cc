#include "diagnose/self_test.h"

#include <absl/strings/match.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <functional>
#include <nlohmann/json.hpp>
#include <sstream>

#include "diagnose/event_probe.h"
#include "diagnose/timer_addresses.h"
#include "diagnose/workbench.h"
#include "events/precise.h"

namespace stallprof::diagnose {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;
using Words = std::vector<std::string>;

// A kernel needs two seconds of CPU time at most, but may have to share its core.
constexpr std::chrono::seconds kPatience{60};

struct Exercise {
  const char* name;
  const char* kernel;
  Entry needs;  // It is sampled, unless the view is of regions; then it is counted.
  const char* rate;
  const char* view;
  const char* column;
  std::function<Verdict(const Truth&, const Reading&)> judge;
};

constexpr std::string_view kChase = "chase";

std::vector<Exercise> Trials(binary::Landing assumed) {
  const auto within = [](double tolerance, bool is_hardware) {
    return [=](const Truth& truth, const Reading& reading) {
      return JudgeCounts(truth, reading, tolerance, is_hardware);
    };
  };
  return {
      {"timer sampling", "split", {"time", Kind::kOwn}, "", "functions", "total", JudgeSplit},
      {"cycle sampling", "split", {"cycles", Kind::kPerf}, "", "functions", "total", JudgeSplit},
      {"instruction count",
       "instructions",
       {"instructions", Kind::kPerf},
       "",
       "regions",
       "instructions",
       within(0.01, true)},
      // Its events may take turns at the counters, and Arm's count speculated operations too.
      {"FLOP count",
       "flops",
       {"PAPI_FP_OPS", Kind::kPreset},
       "",
       "regions",
       "PAPI_FP_OPS",
       within(0.03, true)},
      {"sample landing",
       kChase.data(),
       {"time", Kind::kOwn},
       "",
       "functions",
       "self",
       [assumed](const Truth& truth, const Reading& reading) {
         return JudgeLanding(truth, reading, assumed);
       }},
      {"load addresses",
       "gather",
       {events::kMemoryEvent, Kind::kOwn},
       "",
       "data",
       "share",
       JudgeAddresses},
      {"fault addresses",
       "pages",
       {"page-faults", Kind::kPerf},
       "@1",
       "data",
       "weight",
       within(0.01, false)},
  };
}

Truth ReadTruth(const std::string& output) {
  Truth truth;
  std::istringstream lines(output);
  double number = 0;
  for (std::string name; lines >> number && std::getline(lines >> std::ws, name);) {
    truth.emplace_back(name, number);
  }
  return truth;
}

Reading ReadColumn(const Json& report, const char* column) {
  Reading reading{.samples = report.at("run").at("samples")};
  for (const Json& row : report.at("rows")) {
    if (row.contains(column) && row[column].is_number()) {
      reading.values[row.at("name")] = row[column];
    }
  }
  return reading;
}

class Tester {
 public:
  Tester(fs::path stallprof, fs::path kernels, EventProbe& probe, Workbench& workbench)
      : stallprof_(std::move(stallprof)),
        kernels_(std::move(kernels)),
        probe_(probe),
        workbench_(workbench) {}

  Verdict Try(const Exercise& trial) {
    const bool counts = std::string_view(trial.view) == "regions";
    const Finding finding = probe_.Examine(trial.needs);
    if (counts ? !finding.can_count : !finding.can_sample) {
      return {.result = Verdict::Result::kSkipped, .reason = finding.reason};
    }
    const bool is_recovered = trial.needs.name == events::kMemoryEvent && finding.source == "timer";
    if (is_recovered && !why_not_recovered_.empty()) {
      return {.result = Verdict::Result::kSkipped, .reason = why_not_recovered_};
    }
    // With nothing else on the counters, a failure is that of the event under test.
    const Words measures = counts ? Words{"-e", "time", "-m", trial.needs.name}
                                  : Words{"-e", trial.needs.name + trial.rate, "-m", "none"};
    absl::StatusOr<Verdict> verdict = Profile(trial, measures);
    if (!verdict.ok()) {
      return {.result = Verdict::Result::kFail, .reason = std::string(verdict.status().message())};
    }
    if (trial.needs.name == events::kMemoryEvent) {
      verdict->found += is_recovered ? ", recovered from the timer" : ", from hardware";
    }
    if (trial.kernel == kChase && verdict->result == Verdict::Result::kSkipped) {
      why_not_recovered_ = verdict->reason;
    }
    return *verdict;
  }

 private:
  absl::StatusOr<Verdict> Profile(const Exercise& trial, const Words& measures) {
    const std::string directory = fmt::format("run{}", ++runs_);
    Words run = {stallprof_, "run", "-q", "-o", directory};
    run.insert(run.end(), measures.begin(), measures.end());
    run.insert(run.end(), {"--", kernels_, trial.kernel});
    // Samples then stay where they landed.
    const std::string unmoved =
        fmt::format("{}={}", binary::kLandingVariable, NameOf(binary::Landing::kNone));
    const absl::StatusOr<std::string> output =
        workbench_.Execute(run, kPatience, trial.kernel == kChase ? unmoved : "");
    if (!output.ok()) return output.status();
    const Truth truth = ReadTruth(*output);
    if (truth.empty()) return absl::InternalError("the kernel printed nothing");

    const absl::StatusOr<Json> report = Report(directory, trial.view);
    if (!report.ok()) return report.status();
    const Reading reading = ReadColumn(*report, trial.column);
    Verdict verdict = trial.judge(truth, reading);
    if (verdict.result != Verdict::Result::kFail || !verdict.reason.empty()) return verdict;
    verdict.reason = fmt::to_string(fmt::join(report->at("notes").get<Words>(), " "));
    if (reading.values.empty() && std::string_view(trial.view) == "regions") {
      verdict.reason = WhyUnavailable(directory, trial.column);
      if (absl::StrContains(verdict.reason, "read 0")) {
        return Verdict{.result = Verdict::Result::kSkipped, .reason = verdict.reason};
      }
    }
    return verdict;
  }

  absl::StatusOr<Json> Report(const std::string& directory, const char* view) {
    const absl::StatusOr<std::string> text = workbench_.Execute(
        {stallprof_, "report", directory, "--view", view, "--format", "json"}, kPatience);
    if (!text.ok()) return text.status();
    Json report = Json::parse(*text, nullptr, /*allow_exceptions=*/false);
    if (report.is_discarded()) return absl::InternalError("the report is not JSON");
    absl::StatusOr<Json> result;
    result.emplace(std::move(report));  // Json converts to anything, a Status too.
    return result;
  }

  // A region's count is null if its counters read 0 throughout, and only this view says so.
  std::string WhyUnavailable(const std::string& directory, const std::string& metric) {
    const absl::StatusOr<Json> report = Report(directory, "metrics");
    if (!report.ok()) return std::string(report.status().message());
    for (const Json& row : report->at("rows")) {
      if (row.at("name") == metric && row.at("reason").is_string()) return row.at("reason");
    }
    return "";
  }

  fs::path stallprof_;
  fs::path kernels_;
  EventProbe& probe_;
  Workbench& workbench_;
  std::string why_not_recovered_;
  int runs_ = 0;
};

}  // namespace

absl::StatusOr<std::vector<Verdict>> RunSelfTest(
    absl::FunctionRef<void(const Verdict&)> on_verdict) {
  const absl::StatusOr<OwnPrograms> own = FindOwnPrograms();
  if (!own.ok()) return own.status();
  const events::Machine machine = events::ThisMachine();
  const events::MetricFiles files = events::FindMetricFiles();
  const absl::StatusOr<events::MetricBook> book = events::LoadMetricBook(machine.Identify(), files);
  if (!book.ok()) return book.status();
  const absl::StatusOr<binary::AssumedLanding> landing = LandingOf(machine);
  if (!landing.ok()) return landing.status();
  EventProbe probe(machine, files, *book);
  const absl::StatusOr<std::unique_ptr<Workbench>> workbench = Workbench::Create();
  if (!workbench.ok()) return workbench.status();

  Tester tester(own->stallprof, own->kernels, probe, **workbench);
  std::vector<Verdict> verdicts;
  for (const Exercise& trial : Trials(landing->landing)) {
    Verdict verdict = tester.Try(trial);
    if ((*workbench)->is_interrupted()) return absl::CancelledError("the test was interrupted.");
    verdict.name = trial.name;
    on_verdict(verdicts.emplace_back(std::move(verdict)));
  }
  return verdicts;
}

}  // namespace stallprof::diagnose
