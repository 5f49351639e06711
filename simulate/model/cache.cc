#include "simulate/model/cache.h"

#include <bit>

namespace stallprof::simulate {

Cache::Cache(const Level& level)
    : level_(level),
      ways_(level.ways),
      sets_(level.lines() / level.ways),
      line_shift_(std::countr_zero(level.line_bytes)),
      has_binary_sets_(std::has_single_bit(sets_)),
      is_ordered_(level.replacement == Replacement::kLru ||
                  level.replacement == Replacement::kFifo),
      tags_(level.lines(), kEmpty),
      trees_(level.replacement == Replacement::kPseudoLru ? sets_ : 0) {}

Cache::Front Cache::front() {
  if (level_.replacement != Replacement::kLru || !has_binary_sets_ || level_.writes_through ||
      level_.prefetches_streams || level_.prefetches_strides) {
    return {};
  }
  return {tags_.data(), sets_ - 1, ways_, line_shift_};
}

bool Cache::MarkDirty(std::uint64_t line) {
  std::uint64_t* set = &tags_[SetOf(line) * ways_];
  const std::uint64_t way = WayOf(set, line);
  if (way < ways_) set[way] |= kDirty;
  return way < ways_;
}

// Ways fill in order, and are never emptied.
std::uint64_t Cache::ChooseVictim(std::uint64_t set) {
  const std::uint64_t* tags = &tags_[set * ways_];
  if (tags[ways_ - 1] == kEmpty) return WayOf(tags, kEmpty >> kFlagBits);
  if (trees_.empty()) return random_() % ways_;
  std::uint64_t low = 0;
  for (std::uint64_t high = ways_; high - low > 1;) {
    const std::uint64_t middle = (low + high) / 2;
    ((trees_[set] >> middle & 1) != 0 ? low : high) = middle;
  }
  return low;
}

void Cache::PointAway(std::uint64_t set, std::uint64_t way) {
  for (std::uint64_t low = 0, high = ways_; high - low > 1;) {
    const std::uint64_t middle = (low + high) / 2;
    const std::uint64_t bit = std::uint64_t{1} << middle;
    trees_[set] = way < middle ? trees_[set] | bit : trees_[set] & ~bit;
    (way < middle ? high : low) = middle;
  }
}

}  // namespace stallprof::simulate
