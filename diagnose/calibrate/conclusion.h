// The last word of a calibration: for each event, a command line or what to do instead.
#pragma once

#include <string>
#include <vector>

#include "diagnose/calibrate/fit.h"

namespace stallprof::diagnose {

struct Conclusion {
  Advice advice;  // Of the subject that decides: among the kernels, the one with the lowest rate.
  std::string text;
  std::string command;  // Empty if there is no rate to give.
};

// In the order in which the events were measured. They point into `measurements`.
std::vector<Conclusion> Conclude(const Measurements& measurements, double target);

const char* NameOf(Choice::Basis basis);

// The words as a shell would take them.
std::string CommandText(const std::vector<std::string>& words);

}  // namespace stallprof::diagnose
