// All samples here are synthetic.
#include "profile/cache_filter.h"

#include <gtest/gtest.h>

#include <functional>
#include <random>
#include <vector>

namespace stallprof::profile {
namespace {

constexpr std::uint64_t kMegabyte = 1 << 20;

std::uint64_t Below(std::uint64_t limit) {
  static std::mt19937_64 random(1);
  return random() % limit;
}

// Of 4,000 samples in a cache of 1 MiB.
double StalledShare(double bucket_bytes, std::int64_t stride,
                    const std::function<std::uint64_t()>& address) {
  std::vector<RecoveredUse> uses(4000);
  for (RecoveredUse& use : uses) use = {address(), true, nullptr, stride};
  FilterCacheHits(uses, bucket_bytes, kMegabyte);
  double sum = 0;
  for (const RecoveredUse& use : uses) sum += static_cast<double>(use.stall) / kFullStall;
  return sum / 4000;
}

TEST(CacheFilter, RandomAccessToALargeTableIsAllWaiting) {
  EXPECT_EQ(StalledShare(1e8, 0, [] { return Below(100 * kMegabyte); }), 1);
}

// Misses in the TLB gather the samples of a large array on the first line of each page.
TEST(CacheFilter, ChanceMeetingsInAShortRunDoNotMakeALargeArraySmall) {
  for (int run = 0; run < 500; ++run) {
    std::vector<RecoveredUse> uses(200);
    for (RecoveredUse& use : uses) use = {4096 * Below(32768), true, nullptr, 256};
    FilterCacheHits(uses, 128 * kMegabyte, kMegabyte);
    ASSERT_EQ(uses[0].stall, kFullStall) << run;
  }
}

TEST(CacheFilter, SmallBucketIsInCache) {
  EXPECT_EQ(StalledShare(kMegabyte, 0, [] { return Below(kMegabyte); }), 0);
}

TEST(CacheFilter, SmallPartOfALargeBucketIsInCache) {
  EXPECT_EQ(StalledShare(1e8, 0, [] { return Below(kMegabyte / 4); }), 0);
}

TEST(CacheFilter, SmallPartOfALargeBucketIsInCacheInAShortRunToo) {
  for (int run = 0; run < 500; ++run) {
    std::vector<RecoveredUse> uses(130);
    for (RecoveredUse& use : uses) use = {Below(kMegabyte / 16), true, nullptr, 0};
    FilterCacheHits(uses, 128 * kMegabyte, kMegabyte);
    ASSERT_EQ(uses[0].stall, 0) << run;
  }
}

TEST(CacheFilter, HotLinesDoNotHideTheColdRest) {
  EXPECT_NEAR(StalledShare(1e8, 0, [] { return Below(Below(10) < 3 ? 256 : 100 * kMegabyte); }),
              0.7, 0.03);
}

TEST(CacheFilter, StreamIsChargedForItsExcessOnFirstElements) {
  for (const std::uint64_t percent : {0, 40, 100}) {
    const auto address = [percent] {
      return 64 * Below(1 << 24) + (Below(100) < percent ? 0 : 8 * Below(8));
    };
    EXPECT_NEAR(StalledShare(1e9, 8, address), static_cast<double>(percent) / 100, 0.03);
  }
}

}  // namespace
}  // namespace stallprof::profile
