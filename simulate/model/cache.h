// One set-associative cache. It works on line numbers, and knows no other level.
#pragma once

#include <cstdint>
#include <optional>
#include <random>
#include <utility>
#include <vector>

#include "simulate/model/machine.h"
#include "simulate/model/sparse_array.h"

namespace stallprof::simulate {

class Cache {
 public:
  enum Flag : std::uint64_t { kDirty = 1, kPrefetched = 2 };

  struct Use {
    bool is_hit = false;
    bool is_cold = false;         // The line has never been in this cache.
    bool was_prefetched = false;  // And this is its first use.
    std::optional<std::uint64_t> written_back;
  };

  explicit Cache(const Level& level);

  const Level& level() const { return level_; }
  std::uint64_t LineOf(std::uint64_t address) const { return address >> line_shift_; }
  std::uint64_t AddressOf(std::uint64_t line) const { return line << line_shift_; }

  // A short way in, which most accesses need go no further than. It is small enough to be copied
  // to where the compiler knows that no store changes it.
  struct Front {
    std::uint64_t* tags = nullptr;
    std::uint64_t set_mask = 0;
    std::uint64_t ways = 0;
    int line_shift = 0;

    // True if the line is in one of the first two ways of its set, and has then been used.
    bool Hits(std::uint64_t line, std::uint64_t dirty) const {
      std::uint64_t* set = tags + (line & set_mask) * ways;
      if (!Holds(set[0], line)) [[unlikely]] {
        if (ways == 1 || !Holds(set[1], line)) return false;
        std::swap(set[0], set[1]);
      }
      set[0] |= dirty;
      return true;
    }
  };

  // It has no tags unless a hit changes no more than the order of an LRU set.
  Front front();

  // A line that misses is brought in if `allocates`. Either way it gets the `flags`.
  Use Touch(std::uint64_t line, std::uint64_t flags, bool allocates) {
    const std::uint64_t number = SetOf(line);
    std::uint64_t* set = &tags_[number * ways_];
    std::uint64_t way = WayOf(set, line);
    Use use{.is_hit = way < ways_};
    std::uint64_t tag = (line << kFlagBits) | flags;
    if (use.is_hit) {
      use.was_prefetched = (set[way] & kPrefetched) != 0;
      tag |= set[way] & kDirty;
    } else {
      std::uint64_t& seen = seen_[line / 64];
      const std::uint64_t bit = std::uint64_t{1} << line % 64;
      use.is_cold = (seen & bit) == 0;
      if (!allocates) return use;
      seen |= bit;
      way = is_ordered_ ? ways_ - 1 : ChooseVictim(number);
      if ((set[way] & kDirty) != 0) use.written_back = set[way] >> kFlagBits;
    }
    if (use.is_hit ? level_.replacement == Replacement::kLru : is_ordered_) {
      for (std::uint64_t i = 0; i < way; ++i) std::swap(tag, set[i]);
    } else if (!trees_.empty()) {
      PointAway(number, way);
    }
    set[way] = tag;
    return use;
  }

  // Neither changes the order of replacement.
  bool Has(std::uint64_t line) const { return WayOf(&tags_[SetOf(line) * ways_], line) < ways_; }
  bool MarkDirty(std::uint64_t line);

 private:
  static constexpr int kFlagBits = 2;
  static constexpr std::uint64_t kEmpty = ~std::uint64_t{0} << kFlagBits;

  static bool Holds(std::uint64_t tag, std::uint64_t line) { return tag >> kFlagBits == line; }

  std::uint64_t SetOf(std::uint64_t line) const {
    return has_binary_sets_ ? line & (sets_ - 1) : line % sets_;
  }
  // `ways_` if it is not there.
  std::uint64_t WayOf(const std::uint64_t* set, std::uint64_t line) const {
    std::uint64_t way = 0;
    while (way < ways_ && !Holds(set[way], line)) ++way;
    return way;
  }
  std::uint64_t ChooseVictim(std::uint64_t set);
  void PointAway(std::uint64_t set, std::uint64_t way);

  const Level level_;
  const std::uint64_t ways_;
  const std::uint64_t sets_;
  const int line_shift_;
  const bool has_binary_sets_;
  const bool is_ordered_;  // Each set has its next victim last, as in LRU and FIFO.
  std::vector<std::uint64_t> tags_;
  // For pseudo-LRU. Bit m of a set's word splits some range of ways at way m, and says that the
  // victim is in the upper part.
  std::vector<std::uint64_t> trees_;
  std::minstd_rand random_;
  SparseArray<std::uint64_t, 12> seen_;  // A bit for each line.
};

}  // namespace stallprof::simulate
