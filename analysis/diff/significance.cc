#include "analysis/diff/significance.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "analysis/student.h"

namespace stallprof::analysis {
namespace {

double SquaredDeviations(const Series& series) {
  const double mean = series.Mean();
  double sum = 0;
  for (const double value : series.values) sum += (value - mean) * (value - mean);
  return sum;
}

}  // namespace

double Series::Mean() const {
  return std::reduce(values.begin(), values.end()) / static_cast<double>(values.size());
}

double CriticalZ(std::size_t tests) {
  const double tails = 0.05 / static_cast<double>(std::max<std::size_t>(tests, 1));
  double low = 0;
  double high = 10;
  while (high - low > 1e-6) {
    const double middle = (low + high) / 2;
    (std::erfc(middle / std::numbers::sqrt2) > tails ? low : high) = middle;
  }
  return high;
}

double Threshold(const Series& before, const Series& after, double allowance, double z) {
  const auto m = static_cast<double>(before.values.size());
  const auto n = static_cast<double>(after.values.size());
  if (m + n == 2) return z * std::sqrt(before.variance + after.variance) + allowance;
  // A few repeats may agree by luck, so what was expected counts as two more of them. The
  // allowance is taken for two standard deviations of a difference.
  constexpr double kPriorDegrees = 2;
  const double expected = (before.variance + after.variance) / 2 + allowance * allowance / 8;
  const double degrees = m + n - 2 + kPriorDegrees;
  const double variance =
      (SquaredDeviations(before) + SquaredDeviations(after) + kPriorDegrees * expected) / degrees;
  const double t = StudentT(std::erfc(z / std::numbers::sqrt2), static_cast<std::size_t>(degrees));
  return t * std::sqrt(variance * (1 / m + 1 / n)) + allowance / 5;
}

}  // namespace stallprof::analysis
