// How far apart two measurements of one thing may lie by chance. docs/comparing.md has the reasons.
#pragma once

#include <cstddef>
#include <vector>

namespace stallprof::analysis {

// One row in the repeats of a run.
struct Series {
  std::vector<double> values;
  double variance = 0;  // That sampling gives each value.

  double Mean() const;
};

// The multiple of a standard error that none of `tests` comparisons passes, 95 times in 100.
double CriticalZ(std::size_t tests);

// `allowance` is what two runs may differ by for other causes than sampling. The spread of repeats
// takes its place.
double Threshold(const Series& before, const Series& after, double allowance, double z);

}  // namespace stallprof::analysis
