#include "diagnose/calibrate/estimate.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "analysis/student.h"

namespace stallprof::diagnose {

Estimate EstimateOf(std::vector<double> values) {
  constexpr std::ptrdiff_t kFewestToTrim = 8;
  const std::ptrdiff_t count = std::ssize(values);
  if (count < 2) return {count == 0 ? 0 : values[0], std::numeric_limits<double>::infinity()};
  std::ranges::sort(values);
  const std::ptrdiff_t cut = count < kFewestToTrim ? 0 : count / 5;
  const auto first = values.begin() + cut;
  const auto last = values.end() - cut;
  const auto kept = static_cast<double>(last - first);
  const double mean = std::accumulate(first, last, 0.0) / kept;

  std::fill(values.begin(), first, *first);
  std::fill(last, values.end(), *(last - 1));
  const double centre =
      std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(count);
  double squares = 0;
  for (const double value : values) squares += (value - centre) * (value - centre);
  return {mean,
          analysis::StudentT(0.05, last - first - 1) * std::sqrt(squares / (kept * (kept - 1)))};
}

std::string ShareText(const Estimate& share) {
  const double tenths = std::round(1000 * share.value);
  // An error is never rounded down to nothing, and no zero has a sign.
  return fmt::format("{:.1f}% ± {:.1f}", tenths == 0 ? 0 : tenths / 10,
                     std::max(100 * share.error, 0.1));
}

std::string TargetText(double share) { return fmt::format("{:.3g}%", 100 * share); }

}  // namespace stallprof::diagnose
