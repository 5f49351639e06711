#include "analysis/diff/significance.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "analysis/student.h"

namespace stallprof::analysis {
namespace {

TEST(Significance, CriticalValuesAreThoseOfTheNormalTable) {
  EXPECT_NEAR(CriticalZ(1), 1.960, 0.001);
  EXPECT_NEAR(CriticalZ(5), 2.576, 0.001);
  EXPECT_NEAR(CriticalZ(50), 3.291, 0.001);
}

TEST(Significance, StudentsValuesAreThoseOfThePublishedTable) {
  EXPECT_NEAR(StudentT(0.05, 1), 12.706, 0.001);
  EXPECT_NEAR(StudentT(0.05, 2), 4.303, 0.001);
  EXPECT_NEAR(StudentT(0.05, 120), 1.980, 0.001);
  EXPECT_NEAR(StudentT(0.01, 7), 3.499, 0.001);
  EXPECT_NEAR(StudentT(0.001, 4), 8.610, 0.001);
}

// Both have a variance of 1, as was expected, and t is 2.447 for six degrees of freedom.
TEST(Significance, RepeatsGetStudentsInterval) {
  EXPECT_NEAR(Threshold({{9, 10, 11}, 1}, {{19, 20, 21}, 1}, 0, CriticalZ(1)),
              2.447 * std::sqrt(2.0 / 3), 0.001);
}

TEST(Significance, PoissonRowsOfOneProgramAreSeldomMarked) {
  constexpr int kRows = 200;
  std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  int marked = 0;
  for (int trial = 0; trial < 200; ++trial) {
    bool has_mark = false;
    for (int row = 1; row <= kRows; ++row) {
      std::poisson_distribution<int> samples(2000.0 / row);
      const double before = samples(random);
      const double after = samples(random);
      const double level = (before + after) / 2;
      has_mark |= std::abs(after - before) >
                  Threshold({{before}, level}, {{after}, level}, 0, CriticalZ(kRows));
    }
    marked += has_mark ? 1 : 0;
  }
  EXPECT_LE(marked, 16);
}

}  // namespace
}  // namespace stallprof::analysis
