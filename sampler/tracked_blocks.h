// Which addresses start a tracked block, exactly, so that free() can tell in two loads; and which
// regions of the heap have been seen before. Lock-free, and safe anywhere.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "recording/records.h"

namespace stallprof::sampler {

class TrackedBlocks {
 public:
  // May be true for an address that CanHold rejects; Remove is exact.
  bool MayHold(const void* block) const {
    const auto address = reinterpret_cast<std::uintptr_t>(block);
    const Zone* zone = zones_[ZoneIndex(address)].load(std::memory_order_relaxed);
    return zone != nullptr && zone->starts.Test(address / kGranuleBytes);
  }

  static bool CanHold(std::uintptr_t address) {
    return address % kGranuleBytes == 0 && address >> kAddressBits == 0;
  }

  // False if there is no memory for it.
  bool Add(std::uintptr_t address);
  // False if it was not there.
  bool Remove(std::uintptr_t address);

  // True the first time for each region.
  bool VisitRegion(std::uintptr_t address);

 private:
  static constexpr int kAddressBits = 48;
  static constexpr int kZoneBits = 30;
  static constexpr std::size_t kGranuleBytes = 16;

  template <std::size_t kCount>
  struct Bits {
    std::array<std::uint64_t, kCount / 64> words;

    static std::uint64_t Mask(std::size_t index) { return std::uint64_t{1} << (index % 64); }
    std::uint64_t* Word(std::size_t index) { return &words[index % kCount / 64]; }
    bool Test(std::size_t index) const {
      return (__atomic_load_n(&words[index % kCount / 64], __ATOMIC_RELAXED) & Mask(index)) != 0;
    }
    // These two return whether they changed the bit.
    bool Set(std::size_t index) {
      return (__atomic_fetch_or(Word(index), Mask(index), __ATOMIC_RELAXED) & Mask(index)) == 0;
    }
    bool Clear(std::size_t index) {
      return (__atomic_fetch_and(Word(index), ~Mask(index), __ATOMIC_RELAXED) & Mask(index)) != 0;
    }
  };

  // For 1 GiB of addresses: 8 MiB of address space, of which only the used pages are real.
  struct Zone {
    Bits<(std::size_t{1} << kZoneBits) / kGranuleBytes> starts;
    Bits<(std::size_t{1} << kZoneBits) / recording::kHeapRegionBytes> regions;
  };

  static std::size_t ZoneIndex(std::uintptr_t address) {
    return (address >> kZoneBits) % (std::size_t{1} << (kAddressBits - kZoneBits));
  }
  Zone* MakeZone(std::uintptr_t address);

  std::array<std::atomic<Zone*>, std::size_t{1} << (kAddressBits - kZoneBits)> zones_{};
};

extern constinit TrackedBlocks tracked_blocks __attribute__((visibility("hidden")));

}  // namespace stallprof::sampler
