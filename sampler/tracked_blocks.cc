#include "sampler/tracked_blocks.h"

#include "sampler/system.h"

namespace stallprof::sampler {

constinit TrackedBlocks tracked_blocks;

TrackedBlocks::Zone* TrackedBlocks::MakeZone(std::uintptr_t address) {
  std::atomic<Zone*>& slot = zones_[ZoneIndex(address)];
  Zone* existing = slot.load(std::memory_order_relaxed);
  if (existing != nullptr) return existing;
  auto* zone = reinterpret_cast<Zone*>(MapMemory(sizeof(Zone)));
  if (zone == nullptr) return nullptr;
  // It joins its list before it can hold a block. So one that loses the race stays there, empty.
  std::atomic<Zone*>& first = sharers_[ZoneIndex(address) % kFilteredZones];
  zone->next_sharer = first;
  while (!first.compare_exchange_weak(zone->next_sharer, zone)) continue;
  return slot.compare_exchange_strong(existing, zone) ? zone : existing;
}

void TrackedBlocks::Insert(Zone& zone, std::uintptr_t address) {
  std::atomic<std::uint64_t>& region = zone.RegionOf(address);
  for (std::uint64_t word = region; (word & kDense) == 0;) {
    if (PlaceInList(word, address) >= 0) return;
    const std::uint64_t list = word & kListMask;
    if (list >> (4 * kEntryBits) == 0) {
      const std::uint64_t longer = (word & kSeen) | (list << kEntryBits) | EntryOf(address);
      if (region.compare_exchange_weak(word, longer)) return;
      continue;
    }
    // A block that is removed meanwhile stays in the bitmap, and costs one needless record.
    for (std::uint64_t rest = list; rest != 0; rest >>= kEntryBits) {
      const std::uintptr_t start = (address & -kRegionBytes) + rest * kGranuleBytes % kRegionBytes;
      zone.StartsAround(start) |= StartBit(start);
    }
    if (region.compare_exchange_weak(word, (word & kSeen) | kDense)) break;
  }
  zone.StartsAround(address) |= StartBit(address);
}

bool TrackedBlocks::Erase(Zone& zone, std::uintptr_t address) {
  std::atomic<std::uint64_t>& region = zone.RegionOf(address);
  for (std::uint64_t word = region; (word & kDense) == 0;) {
    const int place = PlaceInList(word, address);
    if (place < 0) return false;
    const std::uint64_t below = word & ((std::uint64_t{1} << place) - 1);
    const std::uint64_t above = (word & kListMask) >> (place + kEntryBits) << place;
    if (region.compare_exchange_weak(word, (word & kSeen) | above | below)) return true;
  }
  return (zone.StartsAround(address).fetch_and(~StartBit(address)) & StartBit(address)) != 0;
}

bool TrackedBlocks::NeedsFilterBit(std::uintptr_t address) const {
  std::uint64_t needed = 0;
  for (Zone* zone = sharers_[ZoneIndex(address) % kFilteredZones]; zone != nullptr;
       zone = zone->next_sharer) {
    const std::uint64_t word = zone->RegionOf(address);
    for (std::uint64_t rest = word & kListMask; rest != 0; rest >>= kEntryBits) {
      needed |= StartBit(rest * kGranuleBytes);
    }
    for (std::size_t at = 0; (word & kDense) != 0 && at < kRegionBytes; at += kBytesPerWord) {
      needed |= zone->StartsAround((address & -kRegionBytes) + at);
    }
  }
  return (needed & StartBit(address)) != 0;
}

bool TrackedBlocks::Add(std::uintptr_t address) {
  Zone* zone = MakeZone(address);
  if (zone == nullptr) return false;
  Insert(*zone, address);
  std::atomic_ref(filters_[FilterIndex(address)]) |= StartBit(address);
  return true;
}

bool TrackedBlocks::Remove(std::uintptr_t address) {
  Zone* zone = zones_[ZoneIndex(address)].load(std::memory_order_relaxed);
  if (zone == nullptr || !CanHold(address) || !Erase(*zone, address)) return false;
  if (NeedsFilterBit(address)) return true;
  // Another thread may just have added a block with this bit. Its free would be missed only if that
  // too came before the second look, a few nanoseconds later.
  const std::atomic_ref filter(filters_[FilterIndex(address)]);
  filter &= ~StartBit(address);
  if (NeedsFilterBit(address)) filter |= StartBit(address);
  return true;
}

bool TrackedBlocks::VisitRegion(std::uintptr_t address) {
  Zone* zone = MakeZone(address);
  if (zone == nullptr) return false;
  std::atomic<std::uint64_t>& region = zone->RegionOf(address);
  return (region & kSeen) == 0 && (region.fetch_or(kSeen) & kSeen) == 0;
}

}  // namespace stallprof::sampler
