#pragma once

#include <algorithm>
#include <vector>

namespace stallprof::analysis {

inline double Median(std::vector<double> values) {
  if (values.empty()) return 0;
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

}  // namespace stallprof::analysis
