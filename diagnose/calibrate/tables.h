// Lays a calibration out, for scripts and for people.
#pragma once

#include <ostream>

#include "analysis/table.h"
#include "diagnose/calibrate/measurements.h"
#include "report/formats.h"

namespace stallprof::diagnose {

// The column `kind` says what a row is, and the recommendations come last.
analysis::Table CalibrationTable(const Measurements& measurements, double target);

// It ends with the command for the first event.
void WriteCalibrationText(const Measurements& measurements, double target,
                          const report::Terminal& terminal, std::ostream& out);

}  // namespace stallprof::diagnose
