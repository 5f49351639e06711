#include "sampler/tracked_blocks.h"

#include <gtest/gtest.h>

#include <cstdlib>
#include <memory>
#include <random>
#include <set>
#include <thread>

namespace stallprof::sampler {

// Stands in for the sampler's own, which comes with the rest of the library.
std::byte* MapMemory(std::size_t bytes) { return static_cast<std::byte*>(std::calloc(1, bytes)); }

namespace {

constexpr std::uintptr_t kHeap = 0x5555'0000'0000;
constexpr std::uintptr_t kSharesItsFilter = std::uintptr_t{16} << 30;

const void* At(std::uintptr_t address) { return reinterpret_cast<const void*>(address); }

TEST(TrackedBlocks, AgreesWithASetWhereSparseDenseAndFarApart) {
  const auto blocks = std::make_unique<TrackedBlocks>();
  std::mt19937_64 random(7);
  std::set<std::uintptr_t> truth;
  for (int step = 0; step < 200'000; ++step) {
    // Region n has n + 1 places for blocks, so some outgrow their lists and some never can.
    const std::uintptr_t region = random() % 12;
    const std::uintptr_t address = kHeap + random() % 2 * kSharesItsFilter +
                                   region * recording::kHeapRegionBytes +
                                   random() % (region + 1) * 2560;
    ASSERT_EQ(blocks->Holds(At(address)), truth.contains(address));
    ASSERT_TRUE(blocks->MayHold(At(address)) || !truth.contains(address));
    if (random() % 2 == 0) {
      ASSERT_TRUE(blocks->Add(address));
      truth.insert(address);
    } else {
      ASSERT_EQ(blocks->Remove(address), truth.erase(address) == 1);
    }
  }
  for (const std::uintptr_t address : truth) ASSERT_TRUE(blocks->Remove(address));
  for (const std::uintptr_t address : truth) EXPECT_FALSE(blocks->MayHold(At(address)));
}

TEST(TrackedBlocks, ARegionIsFreshOnceHoweverManyBlocksItGets) {
  const auto blocks = std::make_unique<TrackedBlocks>();
  EXPECT_TRUE(blocks->VisitRegion(kHeap));
  for (std::uintptr_t at = kHeap; at < kHeap + 320; at += 16) {
    blocks->Add(at);
    EXPECT_FALSE(blocks->VisitRegion(at));
  }
  EXPECT_TRUE(blocks->VisitRegion(kHeap + recording::kHeapRegionBytes));
}

TEST(TrackedBlocks, TwoThreadsInOneRegionLoseNoBlock) {
  const auto blocks = std::make_unique<TrackedBlocks>();
  const auto churn = [&blocks](std::uintptr_t first, int& missed) {
    for (std::uintptr_t turn = 0; turn < 20'000; ++turn) {
      const std::uintptr_t start = first + turn / 50 * recording::kHeapRegionBytes;
      for (std::uintptr_t at = start; at < start + 96; at += 32) blocks->Add(at);
      for (std::uintptr_t at = start; at < start + 96; at += 32) {
        missed += blocks->MayHold(At(at)) && blocks->Remove(at) ? 0 : 1;
      }
    }
  };
  std::array<int, 2> missed{};
  std::thread other(churn, kHeap + 16, std::ref(missed[1]));
  churn(kHeap, missed[0]);
  other.join();
  EXPECT_EQ(missed[0] + missed[1], 0);
}

}  // namespace
}  // namespace stallprof::sampler
