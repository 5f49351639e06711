// Decides which heap blocks to track, so that tracking takes a fixed share of a thread's time.
//
// Two budgets, for small and for large blocks, each gain a twentieth of the overhead budget (at 1%,
// 1/2000 of the thread's CPU time) and are spent on walks. While one is full every block is
// tracked; as it empties, the mean distance between tracked bytes doubles step by step. Small
// blocks first pass a countdown of bytes, which is all that the usual malloc sees. The chance of
// each decision is recorded, so sums stay unbiased.
//
// A leak is often a small part of all that is allocated. So a third of the small blocks' budget is
// kept for sites that have asked for little, and the countdown ends more often than the rest
// of the budget needs.
//
// Integers only: floating point would raise the program's exception flags. One per thread state;
// never called from the handler.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

namespace stallprof::sampler {

constexpr std::size_t kLargeBlockBytes = 4096;

class BlockSampler {
 public:
  static constexpr int kSiteBits = 9;

  void Reset(std::uint64_t seed, std::uint32_t budget_ppm) {
    random_ = seed | 1;
    budget_ppm_ = std::max(budget_ppm, 1U);
    small_debt_ns_ = rare_debt_ns_ = large_debt_ns_ = 0;
    since_growth_ = 0;
    asked_by_site_.fill(0);
    rows_.fill({});
  }

  // Of the mean of the next countdown; 0 while every block is to be tracked. While the heap grows
  // the mean is at most 8 KiB, so that hardly a fresh region goes unnoticed.
  std::uint16_t CountdownMeanLog2() const {
    return static_cast<std::uint16_t>(std::min(AffordedMeanLog2(), LongestMeanLog2()));
  }

  // For each block that ends a countdown.
  void NoteGrowth(bool in_fresh_region) {
    since_growth_ = in_fresh_region ? 0 : std::min(since_growth_ + 1, kGrowthMemory);
    constexpr std::uint64_t kLookNs = 32;
    if (AffordedMeanLog2() < LongestMeanLog2()) Spend(1, kLookNs);
  }

  // Exponentially distributed, so that a block of n bytes ends it with chance 1 - exp(-n / mean).
  std::int64_t DrawCountdown(std::uint16_t mean_log2) {
    if (mean_log2 == 0) return 1;
    // In 24-bit fixed point: -log2(u) = zeros + 1 - log2(1 + f), where
    // log2(1 + f) ~ f + f (1 - f) (0.4427 - 0.2472 f + 0.0832 f^2) has the true slope at both ends.
    constexpr std::uint64_t kOne = 1 << 24;
    const std::uint64_t uniform = Random() | 1;
    const std::uint64_t zeros = std::countl_zero(uniform);
    const std::uint64_t f = (uniform << zeros << 1) >> 40;
    const std::uint64_t bend = 7'427'274 - f * (4'147'328 - f * 1'395'864 / kOne) / kOne;
    const std::uint64_t log2 = (zeros + 1) * kOne - f - f * (kOne - f) / kOne * bend / kOne;
    constexpr std::uint64_t kLn2 = 11'629'080;
    return static_cast<std::int64_t>((log2 * kLn2) >> (48 - mean_log2)) + 1;
  }

  // For a large block, or a small one that ended a countdown with this mean: one in this many is
  // tracked.
  std::uint32_t Thinning(std::size_t bytes, std::uint16_t mean_log2) const {
    if (bytes < kLargeBlockBytes) {
      return 1U << std::max(SmallMeanLog2() - std::max<int>(mean_log2, kUnthinnedLog2), 0);
    }
    const std::uint64_t mean_bytes = std::uint64_t{16} << Level(large_debt_ns_, kLargeCreditNs);
    return static_cast<std::uint32_t>(std::max<std::uint64_t>(mean_bytes / bytes, 1));
  }

  // The same for a small block by its site, a hash of kSiteBits: about 64 are tracked in as many
  // bytes as the site has asked for so far. The lower of the two holds. Call it once for each.
  std::uint32_t ThinningOfSite(std::size_t site, std::uint16_t mean_log2) {
    if (mean_log2 < kUnthinnedLog2) return ~0U;
    const int shift = mean_log2 - kUnthinnedLog2;
    std::uint32_t& asked = asked_by_site_[site];
    asked = std::min(asked + (1U << shift), 1U << 30);
    return rare_debt_ns_ >= kRareCreditNs ? ~0U : std::max((asked >> shift) / 64, 1U);
  }

  bool Chooses(std::uint32_t thinning) { return Below(thinning) == 0; }

  // For large blocks: exactly one, at random, in each row of `thinning` blocks of a kind, so that
  // sums vary far less. Sets `thinning` to the length of this block's row.
  bool ChoosesInRow(std::uint64_t kind, std::uint32_t& thinning) {
    if (thinning == 1) return true;
    Row& row = rows_[(kind * 0x9e3779b97f4a7c15 >> 32) % rows_.size()];
    if (row.left == 0 || row.length / 4 >= thinning) row = {thinning, thinning, Below(thinning)};
    thinning = row.length;
    return --row.left == row.chosen;
  }

  void Spend(std::size_t bytes, std::uint64_t cost_ns) {
    const bool is_small = bytes < kLargeBlockBytes;
    std::uint64_t& debt_ns = is_small ? small_debt_ns_ : large_debt_ns_;
    debt_ns = std::min(debt_ns + AtBudget(cost_ns), is_small ? kSmallCreditNs : kLargeCreditNs);
  }

  // For a block that ThinningOfSite favoured.
  void SpendOnRareSite(std::uint64_t cost_ns) { rare_debt_ns_ += AtBudget(cost_ns); }

  void Earn(std::uint64_t cpu_ns) {
    small_debt_ns_ -= std::min(small_debt_ns_, cpu_ns / 3000);
    rare_debt_ns_ -= std::min(rare_debt_ns_, cpu_ns / 6000);
    large_debt_ns_ -= std::min(large_debt_ns_, cpu_ns / 2000);
  }

 private:
  static constexpr std::uint64_t kSmallCreditNs = 1'000'000;
  static constexpr std::uint64_t kRareCreditNs = 500'000;
  static constexpr std::uint64_t kLargeCreditNs = 2'000'000;
  static constexpr int kLevels = 22;
  static constexpr int kGrowthMemory = 64;
  static constexpr int kUnthinnedLog2 = 12;  // Up to this mean, the countdown alone decides.
  // More than this is a page fault or a lost time slice, which says nothing of the next walk.
  static constexpr std::uint64_t kMaxCostNs = 30'000;

  struct Row {
    std::uint32_t length;
    std::uint32_t left;
    std::uint32_t chosen;
  };

  // The constants here are for a budget of 1%, so under another a walk counts for more or less.
  std::uint64_t AtBudget(std::uint64_t cost_ns) const {
    return std::min(cost_ns, kMaxCostNs) * 10'000 / budget_ppm_;
  }

  std::uint32_t Below(std::uint32_t limit) { return ((Random() >> 32) * limit) >> 32; }

  int LongestMeanLog2() const { return since_growth_ < kGrowthMemory ? 13 : 18; }

  int AffordedMeanLog2() const {
    const int wanted = SmallMeanLog2();
    return std::max(wanted - 4, std::min(wanted, kUnthinnedLog2));
  }

  int SmallMeanLog2() const {
    const int level = Level(small_debt_ns_, kSmallCreditNs);
    return level == 0 ? 0 : level + 3;
  }

  static int Level(std::uint64_t debt_ns, std::uint64_t credit_ns) {
    return static_cast<int>(debt_ns * kLevels / credit_ns);
  }

  std::uint64_t Random() {  // xorshift64*
    random_ ^= random_ >> 12;
    random_ ^= random_ << 25;
    random_ ^= random_ >> 27;
    return random_ * 0x2545f4914f6cdd1d;
  }

  std::uint64_t random_;
  std::uint32_t budget_ppm_;
  std::uint64_t small_debt_ns_;
  std::uint64_t rare_debt_ns_;
  std::uint64_t large_debt_ns_;
  int since_growth_;
  std::array<Row, 64> rows_;
  std::array<std::uint32_t, std::size_t{1} << kSiteBits> asked_by_site_;  // In units of 4 KiB.
};

}  // namespace stallprof::sampler
