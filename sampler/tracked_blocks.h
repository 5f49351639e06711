// Which addresses start a tracked block, and which regions of the heap have been seen before.
// Lock-free, and safe anywhere.
//
// Every free() asks, so the first answer is one bit of one word for each 32 KiB region: never wrong
// about a tracked block, and wrong about another once in 64 times for each that is in its region.
// The exact answer is a list of the region's few tracked blocks, or a bitmap once it has had more.
// So a heap costs 16 bytes for each region, and little of the cache.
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
    const std::uint64_t filter = __atomic_load_n(&filters_[FilterIndex(address)], __ATOMIC_RELAXED);
    return ((filter >> (address / kGranuleBytes % 64)) & 1) != 0;
  }

  bool Holds(const void* block) const {
    const auto address = reinterpret_cast<std::uintptr_t>(block);
    Zone* zone = zones_[ZoneIndex(address)].load(std::memory_order_relaxed);
    if (zone == nullptr) return false;
    const std::uint64_t region = zone->RegionOf(address).load(std::memory_order_acquire);
    if ((region & kDense) == 0) return PlaceInList(region, address) >= 0;
    return (zone->StartsAround(address).load(std::memory_order_relaxed) & StartBit(address)) != 0;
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
  static constexpr std::size_t kRegionBytes = recording::kHeapRegionBytes;
  static constexpr std::size_t kGranuleBytes = 16;
  static constexpr std::size_t kBytesPerWord = 64 * kGranuleBytes;
  // Regions that lie a multiple of this many zones apart share a filter.
  static constexpr std::size_t kFilteredZones = 16;

  // A region's word: up to five entries from the bottom, and two flags.
  static constexpr int kEntryBits = 12;
  static constexpr std::uint64_t kEntryMask = (1 << kEntryBits) - 1;
  static constexpr std::uint64_t kListMask = (std::uint64_t{1} << (5 * kEntryBits)) - 1;
  static constexpr std::uint64_t kSeen = std::uint64_t{1} << 62;
  static constexpr std::uint64_t kDense = std::uint64_t{1} << 63;  // For good: see the bitmap.

  // For 1 GiB of addresses: 8 MiB of address space, of which only the used pages are real.
  struct Zone {
    Zone* next_sharer;
    std::array<std::atomic<std::uint64_t>, kZoneBytes / kRegionBytes> regions;
    std::array<std::atomic<std::uint64_t>, kZoneBytes / kBytesPerWord> starts;

    std::atomic<std::uint64_t>& RegionOf(std::uintptr_t address) {
      return regions[address % kZoneBytes / kRegionBytes];
    }
    std::atomic<std::uint64_t>& StartsAround(std::uintptr_t address) {
      return starts[address % kZoneBytes / kBytesPerWord];
    }
  };

  static std::size_t FilterIndex(std::uintptr_t address) {
    return address / kRegionBytes % (kFilteredZones * kZoneBytes / kRegionBytes);
  }
  static std::size_t ZoneIndex(std::uintptr_t address) {
    return (address >> kZoneBits) % (std::size_t{1} << (kAddressBits - kZoneBits));
  }
  static std::uint64_t StartBit(std::uintptr_t address) {
    return std::uint64_t{1} << (address / kGranuleBytes % 64);
  }
  static std::uint64_t EntryOf(std::uintptr_t address) {
    return (address % kRegionBytes + kRegionBytes) / kGranuleBytes;  // Never 0.
  }
  // The entry's lowest bit, or -1.
  static int PlaceInList(std::uint64_t region, std::uintptr_t address) {
    int place = 0;
    for (std::uint64_t list = region & kListMask; list != 0; list >>= kEntryBits) {
      if ((list & kEntryMask) == EntryOf(address)) return place;
      place += kEntryBits;
    }
    return -1;
  }

  Zone* MakeZone(std::uintptr_t address);
  static void Insert(Zone& zone, std::uintptr_t address);
  static bool Erase(Zone& zone, std::uintptr_t address);
  bool NeedsFilterBit(std::uintptr_t address) const;

  // Used atomically. So many atomics are more than clang will construct as it compiles.
  std::array<std::uint64_t, kFilteredZones * kZoneBytes / kRegionBytes> filters_{};
  std::array<std::atomic<Zone*>, std::size_t{1} << (kAddressBits - kZoneBits)> zones_{};
  std::array<std::atomic<Zone*>, kFilteredZones> sharers_{};  // Lists of zones that share filters.
};

extern constinit TrackedBlocks tracked_blocks __attribute__((visibility("hidden")));

}  // namespace stallprof::sampler
