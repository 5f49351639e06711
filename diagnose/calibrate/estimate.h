// A mean with its 95% interval, from a few rounds of which some may have been disturbed.
#pragma once

#include <string>
#include <vector>

namespace stallprof::diagnose {

struct Estimate {
  double value = 0;
  double error = 0;  // The half-width of the interval.

  double low() const { return value - error; }
  double high() const { return value + error; }
};

// Student's interval. From eight values up, the highest and the lowest fifth are trimmed, and the
// interval is Tukey and McLaughlin's. With fewer than two, the error is infinite.
Estimate EstimateOf(std::vector<double> values);

std::string ShareText(const Estimate& share);  // 0.6% ± 0.2
std::string TargetText(double share);          // 1%, or 0.25%

}  // namespace stallprof::diagnose
