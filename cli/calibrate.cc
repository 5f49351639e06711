#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/time/time.h>
#include <fmt/format.h>
#include <unistd.h>

#include <iostream>

#include "cli/commands.h"
#include "cli/console.h"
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
  if (options.duration.empty()) return request;
  const std::string lower = absl::AsciiStrToLower(options.duration);
  absl::Duration time;
  if (!absl::ParseDuration(absl::ascii_isalpha(lower.back()) ? lower : lower + "s", &time) ||
      time <= absl::ZeroDuration() || time > absl::Hours(1000)) {
    return absl::InvalidArgumentError(fmt::format(
        "--duration {} is not a time.\nGive one such as 30, 90s or 5m.", options.duration));
  }
  request.seconds = absl::ToDoubleSeconds(time);
  return request;
}

diagnose::CalibrationListener Listener() {
  const std::size_t width = TerminalOf(STDERR_FILENO).width;
  return {[width](const std::string& plan) {
            std::cerr << report::Wrap(report::Printable("stallprof: " + plan), width, 2);
          },
          [shown = std::string()](const std::string& progress) mutable {
            const std::string text = progress.empty() ? "" : "stallprof: " + progress;
            if (isatty(STDERR_FILENO) == 0 || text == shown) return;
            std::cerr << '\r' + std::string(shown.size(), ' ') + '\r' + text;
            shown = text;
          }};
}

}  // namespace

int Calibrate(const CalibrateOptions& options) {
  const absl::StatusOr<diagnose::CalibrationRequest> request = ParseRequest(options);
  if (!request.ok()) {
    PrintError(request.status());
    return kWrongUsage;
  }
  const absl::StatusOr<diagnose::Measurements> measured = diagnose::Calibrate(*request, Listener());
  if (!measured.ok()) {
    return Fail(measured.status());
  }
  if (options.format == "text") {
    std::cerr << '\n';
    diagnose::WriteCalibrationText(*measured, request->target, TerminalOf(STDOUT_FILENO),
                                   std::cout);
  } else if (const analysis::Table table = diagnose::CalibrationTable(*measured, request->target);
             options.format == "json") {
    report::WriteJson("calibrate", {{"cpu", events::ThisMachine().Identify().id}}, table,
                      std::cout);
  } else {
    report::WriteCsv(table, std::cout);
    report::WriteNotes(table.notes, TerminalOf(STDERR_FILENO), std::cerr);
  }
  return FinishOutput(std::cout, "standard output");
}

}  // namespace stallprof::cli
