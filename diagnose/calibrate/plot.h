// Overhead against rate, in characters: a group of columns for each rate, on a logarithmic scale.
#pragma once

#include <string>
#include <vector>

#include "diagnose/calibrate/estimate.h"
#include "report/formats.h"

namespace stallprof::diagnose {

struct Plot {
  struct Line {
    std::string name;
    std::vector<Estimate> overheads;  // One for each rate.
  };
  std::string title;
  std::vector<std::string> rates;
  std::vector<Line> lines;
  double target;
};

// Each line has a letter of its own, so colour only repeats what the characters say.
std::string Draw(const Plot& plot, const report::Terminal& terminal);

}  // namespace stallprof::diagnose
