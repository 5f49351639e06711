// Plans a calibration, says what it will do, and runs its rounds.
#pragma once

#include <absl/status/statusor.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "diagnose/calibrate/measurements.h"
#include "diagnose/calibrate/trial.h"

namespace stallprof::diagnose {

struct CalibrationRequest {
  std::vector<std::string> command;  // Empty for the built-in kernels.
  std::vector<std::string> events;   // Without rates. Empty for the usual ones.
  double target = 0.01;
  std::optional<double> seconds;
  Company company = Company::kIfSafe;
};

struct CalibrationListener {
  std::function<void(const std::string&)>
      on_plan;  // Before anything is run, and when more is known.
  // Often, while the rounds run; and at their end, whatever it is, with an empty text.
  std::function<void(const std::string&)> on_progress;
};

// A signal that asks to quit takes effect once the copies have ended and their files are gone.
absl::StatusOr<Measurements> Calibrate(const CalibrationRequest& request,
                                       const CalibrationListener& listener);

}  // namespace stallprof::diagnose
