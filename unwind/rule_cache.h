// Remembers how to step out of the frames seen so far, for all threads and without a lock.
#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <cstdint>
#include <optional>

#include "unwind/cfi.h"

namespace stallprof::unwind {

// The rules of nearly every frame, in one word:
//   CFA = (frame pointer or stack pointer) + cfa_offset
//   return address = [CFA + 8 * return_slot], frame pointer = [CFA + 8 * frame_pointer_slot]
// A slot of 0 leaves the register as it is. Other saved registers are not restored.
struct ShortRule {
  enum Base : std::uint32_t { kStack = 1, kFrame = 2, kOutermost = 3 };
  std::uint32_t cfa_offset : 30;
  std::uint32_t base : 2;
  std::int16_t return_slot;
  std::int16_t frame_pointer_slot;
};

inline std::optional<ShortRule> Shorten(const FrameRules& rules) {
  const auto slot_of = [](const Rule& rule) -> std::optional<std::int16_t> {
    if (rule.kind == Rule::kUnchanged) return 0;
    const auto slot = static_cast<std::int16_t>(rule.offset / 8);
    if (rule.kind != Rule::kAtOffset || slot == 0 || std::int64_t{slot} * 8 != rule.offset) {
      return std::nullopt;
    }
    return slot;
  };
  const Rule& return_address = rules.registers[kReturnAddress];
  if (return_address.kind == Rule::kUndefined) return ShortRule{0, ShortRule::kOutermost, 0, 0};
  const std::optional<std::int16_t> return_slot = slot_of(return_address);
  const std::optional<std::int16_t> frame_slot = slot_of(rules.registers[kFramePointer]);
  const Rule& cfa = rules.cfa;
  if (!return_slot || !frame_slot || rules.registers[kStackPointer].kind != Rule::kUnchanged ||
      cfa.kind != Rule::kRegister || cfa.offset < 0 || cfa.offset >= (1 << 30) ||
      (cfa.number != kStackPointer && cfa.number != kFramePointer)) {
    return std::nullopt;
  }
  return ShortRule{static_cast<std::uint32_t>(cfa.offset) & 0x3fffffffU,
                   cfa.number == kStackPointer ? ShortRule::kStack : ShortRule::kFrame,
                   *return_slot, *frame_slot};
}

// A key names a module as well as an address, and module ids are never reused, so unloading a
// library invalidates nothing. An entry holds key ^ rule beside the rule: one that two threads
// wrote at once matches no key.
class RuleCache {
 public:
  std::optional<ShortRule> Find(std::uint64_t key) const {
    for (const Entry& entry : sets_[SetOf(key)]) {
      const std::uint64_t rule = entry.rule.load(std::memory_order_relaxed);
      if ((entry.check.load(std::memory_order_relaxed) ^ rule) == key && rule != 0) {
        return std::bit_cast<ShortRule>(rule);
      }
    }
    return std::nullopt;
  }

  const void* PlaceOf(std::uint64_t key) const { return &sets_[SetOf(key)]; }

  // The oldest entry of the set makes way.
  void Store(std::uint64_t key, ShortRule rule) {
    auto word = std::bit_cast<std::uint64_t>(rule);
    std::uint64_t check = key ^ word;
    for (Entry& entry : sets_[SetOf(key)]) {
      word = Replace(entry.rule, word);
      check = Replace(entry.check, check);
    }
  }

 private:
  static constexpr int kSetBits = 11;
  struct Entry {
    std::atomic<std::uint64_t> check;
    std::atomic<std::uint64_t> rule;
  };

  static std::uint64_t Replace(std::atomic<std::uint64_t>& place, std::uint64_t value) {
    const std::uint64_t before = place.load(std::memory_order_relaxed);
    place.store(value, std::memory_order_relaxed);
    return before;
  }

  // Code that lies together has its sets in one page, so that a walk meets few pages.
  static std::size_t SetOf(std::uint64_t key) {
    constexpr std::uint64_t kMix = 0x9e3779b97f4a7c15;
    const std::uint64_t once = key * kMix;  // Alone, it bunches code that is evenly spaced.
    return (((key >> 12) * kMix) >> (64 - kSetBits)) ^ (((once ^ (once >> 32)) * kMix) >> 58);
  }

  alignas(64) std::array<std::array<Entry, 4>, std::size_t{1} << kSetBits> sets_{};
};

}  // namespace stallprof::unwind
