#include "analysis/student.h"

#include <cmath>
#include <numbers>

namespace stallprof::analysis {
namespace {

// The probability that |t| < sqrt(degrees) tan(angle): Abramowitz and Stegun, 26.7.3 and 26.7.4.
double ProbabilityWithin(double angle, std::size_t degrees) {
  const double cosine = std::cos(angle);
  const bool is_odd = degrees % 2 == 1;
  double term = is_odd ? cosine : 1;
  double sum = 0;
  for (std::size_t power = degrees % 2; power + 2 <= degrees; power += 2) {
    sum += term;
    term *= cosine * cosine * static_cast<double>(power + 1) / static_cast<double>(power + 2);
  }
  sum *= std::sin(angle);
  return is_odd ? (angle + sum) * 2 / std::numbers::pi : sum;
}

}  // namespace

double StudentT(double tails, std::size_t degrees) {
  double low = 0;
  double high = std::numbers::pi / 2;
  while (high - low > 1e-9) {
    const double middle = (low + high) / 2;
    (1 - ProbabilityWithin(middle, degrees) > tails ? low : high) = middle;
  }
  return std::sqrt(static_cast<double>(degrees)) * std::tan(high);
}

}  // namespace stallprof::analysis
