// Which addresses start a tracked block, and which regions of the heap have been seen before.
// Lock-free, and safe anywhere.
//
// A bitmap has the exact answer, but at a bit for every 16 bytes it would push the program's data
// out of the cache if every free() read it. So free() reads a word for each 32 KiB region: a Bloom
// filter, which is never wrong about a tracked block and rarely about another.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "recording/records.h"

namespace stallprof::sampler {

class TrackedBlocks {
 public:
  bool MayHold(const void* block) const {
    const auto address = reinterpret_cast<std::uintptr_t>(block);
    const Zone* zone = zones_[ZoneIndex(address)].load(std::memory_order_relaxed);
    if (__builtin_expect(zone == nullptr, 0)) return false;
    const std::uint64_t word = zone->regions[RegionIndex(address)].load(std::memory_order_relaxed);
    return ((word >> FirstBit(address)) & (word >> SecondBit(address)) & 1) != 0;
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
  static constexpr std::size_t kZoneBytes = std::size_t{1} << kZoneBits;
  static constexpr std::size_t kGranuleBytes = 16;
  static constexpr std::size_t kBytesPerWord = 64 * kGranuleBytes;

  // A region's word: 48 bits of filter, a bit for having been seen, and a count of additions, by
  // which a removal that rebuilds the filter notices one that came meanwhile.
  static constexpr std::uint64_t kSeen = std::uint64_t{1} << 48;
  static constexpr std::uint64_t kOneAddition = kSeen << 1;
  static unsigned FirstBit(std::uintptr_t address) { return (address >> 4) % 32; }
  static unsigned SecondBit(std::uintptr_t address) { return 32 + (address >> 9) % 16; }
  static std::uint64_t FilterBits(std::uintptr_t address) {
    return (std::uint64_t{1} << FirstBit(address)) | (std::uint64_t{1} << SecondBit(address));
  }

  // For 1 GiB of addresses: 8 MiB of address space, of which only the used pages are real.
  struct Zone {
    std::array<std::atomic<std::uint64_t>, kZoneBytes / recording::kHeapRegionBytes> regions;
    std::array<std::atomic<std::uint64_t>, kZoneBytes / kBytesPerWord> starts;

    std::atomic<std::uint64_t>& StartsAround(std::uintptr_t address) {
      return starts[address % kZoneBytes / kBytesPerWord];
    }
  };

  static std::size_t ZoneIndex(std::uintptr_t address) {
    return (address >> kZoneBits) % (std::size_t{1} << (kAddressBits - kZoneBits));
  }
  static std::size_t RegionIndex(std::uintptr_t address) {
    return address % kZoneBytes / recording::kHeapRegionBytes;
  }
  static std::uint64_t StartBit(std::uintptr_t address) {
    return std::uint64_t{1} << (address / kGranuleBytes % 64);
  }
  static std::uint64_t FilterOfRegion(Zone& zone, std::uintptr_t address);
  Zone* MakeZone(std::uintptr_t address);

  std::array<std::atomic<Zone*>, std::size_t{1} << (kAddressBits - kZoneBits)> zones_{};
};

extern constinit TrackedBlocks tracked_blocks __attribute__((visibility("hidden")));

}  // namespace stallprof::sampler
