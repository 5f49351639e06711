#include "analysis/page/measure.h"

#include <gtest/gtest.h>

namespace stallprof::analysis {
namespace {

// Every fourth synthetic sample is in node 1, a rhythm that a fixed stride would beat against.
TEST(Measure, ThinningKeepsEachLanesSumAndFavoursNoPath) {
  constexpr int kSamples = 400'000;
  Measure measure({}, 10'000);
  for (profile::Id lane = 0; lane < 2; ++lane) {
    for (int i = 0; i < kSamples; ++i) {
      measure.Add({i % 4 == 0 ? 1U : 0U, 0, 0}, {lane, 0, i, 10 + std::int64_t{10} * lane, 0});
    }
  }
  measure.Finish({0, 1});
  EXPECT_LT(measure.entries().size(), 11'000);
  std::array<double, 2> by_lane{};
  std::array<double, 2> by_node{};
  for (const Measure::Entry& entry : measure.entries()) {
    by_lane[entry.lane] += static_cast<double>(entry.weight);
    by_node[measure.spots()[entry.spot].node] += static_cast<double>(entry.weight);
  }
  EXPECT_EQ(by_lane, (std::array{10.0 * kSamples, 20.0 * kSamples}));
  EXPECT_NEAR(by_node[1] / (30.0 * kSamples), 0.25, 0.015);
  EXPECT_EQ(measure.spots()[0].weight, 30 * kSamples / 4);
}

}  // namespace
}  // namespace stallprof::analysis
