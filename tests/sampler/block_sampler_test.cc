#include "sampler/block_sampler.h"

#include <gtest/gtest.h>

#include <array>
#include <cmath>

namespace stallprof::sampler {
namespace {

BlockSampler Seeded() {
  BlockSampler sampler{};
  sampler.Reset(12345, 10'000);
  return sampler;
}

TEST(BlockSampler, CountdownsAreExponential) {
  constexpr int kDraws = 4'000'000;
  BlockSampler sampler = Seeded();
  for (const std::int64_t bytes : {40, 1000, 8192, 30000}) {
    int ended = 0;
    for (int i = 0; i < kDraws; ++i) ended += sampler.DrawCountdown(13) <= bytes ? 1 : 0;
    const double chance = 1 - std::exp(-static_cast<double>(bytes) / 8192);
    EXPECT_NEAR(static_cast<double>(ended) / kDraws / chance, 1, 0.04) << bytes;
  }
}

TEST(BlockSampler, TracksEveryBlockUntilTheBudgetIsTouched) {
  const BlockSampler sampler = Seeded();
  EXPECT_EQ(sampler.CountdownMeanLog2(), 0);
  EXPECT_EQ(sampler.Thinning(16, 0), 1);
  EXPECT_EQ(sampler.Thinning(kLargeBlockBytes, 0), 1);
}

// A made-up program allocates every 100 ns for two seconds, and a walk costs 2 microseconds.
TEST(BlockSampler, SpendingFollowsCpuTimeAndEstimatesStayUnbiased) {
  constexpr std::int64_t kBlocks = 20'000'000;
  constexpr std::int64_t kBytes = 64;
  constexpr std::int64_t kWalkNs = 2000;
  BlockSampler sampler = Seeded();
  std::int64_t countdown = 0;
  std::uint16_t mean_log2 = 0;
  std::int64_t spent_ns = 0;
  double estimate = 0;
  for (std::int64_t i = 1; i <= kBlocks; ++i) {
    if (i % 40'000 == 0) sampler.Earn(4'000'000);
    if ((countdown -= kBytes) > 0) continue;
    const std::uint32_t thinning = sampler.Thinning(kBytes, mean_log2);
    if (sampler.Chooses(thinning)) {
      estimate += thinning / (mean_log2 == 0 ? 1 : 1 - std::exp(-std::ldexp(kBytes, -mean_log2)));
      sampler.Spend(kBytes, kWalkNs);
      spent_ns += kWalkNs;
    }
    sampler.NoteGrowth(false);
    mean_log2 = sampler.CountdownMeanLog2();
    countdown = sampler.DrawCountdown(mean_log2);
  }
  EXPECT_LT(spent_ns, kBlocks * 100 / 500);
  EXPECT_NEAR(estimate / kBlocks, 1, 0.15);
}

TEST(BlockSampler, OnlyASiteThatAsksForLittleIsFavoured) {
  BlockSampler sampler = Seeded();
  for (int i = 0; i < 6400; ++i) sampler.ThinningOfSite(1, 18);
  EXPECT_EQ(sampler.ThinningOfSite(1, 18), 100);
  EXPECT_EQ(sampler.ThinningOfSite(2, 18), 1);
  for (int i = 0; i < 1000; ++i) sampler.SpendOnRareSite(1000);
  EXPECT_GT(sampler.ThinningOfSite(2, 18), 1'000'000);
}

TEST(BlockSampler, EachRowOfLargeBlocksHasOneChosenAtAnyPlace) {
  BlockSampler sampler = Seeded();
  std::array<int, 10> by_place{};
  for (int row = 0; row < 10'000; ++row) {
    int chosen = 0;
    for (int& count : by_place) {
      std::uint32_t thinning = by_place.size();
      const int is_chosen = sampler.ChoosesInRow(7, thinning) ? 1 : 0;
      chosen += is_chosen;
      count += is_chosen;
    }
    ASSERT_EQ(chosen, 1);
  }
  for (const int count : by_place) EXPECT_NEAR(count, 1000, 150);
}

}  // namespace
}  // namespace stallprof::sampler
