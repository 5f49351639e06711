#include <absl/strings/match.h>
#include <fmt/format.h>
#include <unistd.h>

#include <iostream>

#include "cli/commands.h"
#include "cli/console.h"
#include "cli/times.h"
#include "collect/budget.h"
#include "diagnose/calibrate/calibration.h"
#include "diagnose/calibrate/tables.h"
#include "report/units.h"

namespace stallprof::cli {
namespace {

absl::StatusOr<diagnose::CalibrationRequest> ParseRequest(const CalibrateOptions& options) {
  const absl::StatusOr<double> target = collect::ParseBudget(options.overhead);
  if (!target.ok()) return target.status();
  diagnose::CalibrationRequest request{options.command, options.events, *target};
  for (const std::string& event : options.events) {
    if (!absl::StrContains(event, '@')) continue;
    return absl::InvalidArgumentError(fmt::format(
        "calibrate chooses the rates itself.\nWrite -e {}.", event.substr(0, event.find('@'))));
  }
  if (options.serial && options.command.empty()) {
    return absl::InvalidArgumentError(
        "--serial is for a program of your own.\nName one after --, or leave it out.");
  }
  if (options.together) request.company = diagnose::Company::kTogether;
  if (options.serial) request.company = diagnose::Company::kSerial;
  const absl::StatusOr<std::optional<std::int64_t>> duration = ParseDuration(options.duration);
  if (!duration.ok()) return duration.status();
  if (*duration) request.seconds = 1e-9 * static_cast<double>(**duration);
  return request;
}

diagnose::CalibrationListener Listener(ProgressLine& line) {
  const std::size_t width = TerminalOf(STDERR_FILENO).width;
  return {[width](const std::string& plan) {
            std::cerr << report::Wrap(report::Printable("stallprof: " + plan), width, 2);
          },
          [&line](const std::string& progress) { line.Show(progress); }};
}

}  // namespace

int Calibrate(const CalibrateOptions& options) {
  const absl::StatusOr<diagnose::CalibrationRequest> request = ParseRequest(options);
  if (!request.ok()) {
    PrintMessage(request.status());
    return kWrongUsage;
  }
  ProgressLine line;
  const absl::StatusOr<diagnose::Measurements> measured =
      diagnose::Calibrate(*request, Listener(line));
  line.Show("");
  if (!measured.ok()) {
    return Fail(measured.status());
  }
  if (options.format == "text") {
    std::cerr << '\n';
    diagnose::WriteCalibrationText(*measured, request->target, TerminalOf(STDOUT_FILENO),
                                   std::cout);
  } else {
    PrintForScripts(options.format, "calibrate", {{"cpu", events::ThisMachine().Identify().id}},
                    diagnose::CalibrationTable(*measured, request->target));
  }
  return FinishOutput(std::cout, "standard output");
}

}  // namespace stallprof::cli
