#include "sampler/pace.h"

#include <gtest/gtest.h>

namespace stallprof::sampler {
namespace {

constexpr std::uint64_t kMs = 1'000'000;
constexpr Pace::Limits kHalfPercent{.share_ppm = 5000, .shortest = 10 * kMs, .longest = 1000 * kMs};

struct Thread {
  Pace pace{};
  std::uint64_t period_ns = kHalfPercent.shortest;
  int changes = 0;

  // Returns the share of the time that the samples took.
  double Run(std::uint64_t cpu_ns, std::uint64_t cost_ns) {
    std::uint64_t spent_ns = 0;
    std::uint64_t passed_ns = 0;
    for (; passed_ns < cpu_ns; passed_ns += period_ns, spent_ns += cost_ns) {
      if (!pace.Spend(cost_ns)) continue;
      const std::uint64_t next_ns = pace.Judge(period_ns, pace.samples() * period_ns, kHalfPercent);
      changes += next_ns != period_ns ? 1 : 0;
      period_ns = next_ns;
    }
    return static_cast<double>(spent_ns) / static_cast<double>(passed_ns);
  }
};

TEST(Pace, CheapSamplesKeepTheShortestPeriod) {
  Thread thread;
  thread.Run(10'000 * kMs, 20'000);
  EXPECT_EQ(thread.changes, 0);
}

TEST(Pace, CostlySamplesSettleAtTheirShare) {
  for (const std::uint64_t cost_ns : {80'000, 400'000, 3'000'000}) {
    Thread thread;
    thread.Run(2000 * kMs, cost_ns);
    const double share = thread.Run(60'000 * kMs, cost_ns);
    EXPECT_LE(share, 0.005 * 1.25) << cost_ns;
    EXPECT_GE(share, 0.005 / 1.5) << cost_ns;
    EXPECT_LE(thread.changes, 4) << cost_ns;
  }
}

TEST(Pace, TheRateComesBackWhenSamplesGetCheap) {
  Thread thread;
  thread.Run(5000 * kMs, 1'000'000);
  thread.Run(8000 * kMs, 20'000);
  EXPECT_EQ(thread.period_ns, kHalfPercent.shortest);
}

TEST(Pace, NoCostStopsSamplingAltogether) {
  Thread thread;
  thread.Run(60'000 * kMs, 50 * kMs);
  EXPECT_EQ(thread.period_ns, kHalfPercent.longest);
}

TEST(Pace, ColdFirstSamplesAreForgiven) {
  Thread thread;
  thread.pace.Start(/*credit_ns=*/kMs);
  thread.Run(200 * kMs, 90'000);
  EXPECT_EQ(thread.changes, 0);
}

}  // namespace
}  // namespace stallprof::sampler
