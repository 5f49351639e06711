#include "sampler/tracked_blocks.h"

#include <bit>

#include "sampler/system.h"

namespace stallprof::sampler {

constinit TrackedBlocks tracked_blocks;

TrackedBlocks::Zone* TrackedBlocks::MakeZone(std::uintptr_t address) {
  std::atomic<Zone*>& slot = zones_[ZoneIndex(address)];
  Zone* existing = slot.load(std::memory_order_relaxed);
  if (existing != nullptr) return existing;
  auto* zone = reinterpret_cast<Zone*>(MapMemory(sizeof(Zone)));
  if (zone == nullptr || slot.compare_exchange_strong(existing, zone)) return zone;
  Syscall(SYS_munmap, zone, sizeof(Zone));
  return existing;
}

std::uint64_t TrackedBlocks::FilterOfRegion(Zone& zone, std::uintptr_t address) {
  const std::uintptr_t start = address - address % recording::kHeapRegionBytes;
  std::uint64_t filter = 0;
  for (std::uintptr_t at = start; at < start + recording::kHeapRegionBytes; at += kBytesPerWord) {
    for (std::uint64_t bits = zone.StartsAround(at); bits != 0; bits &= bits - 1) {
      filter |= FilterBits(at + kGranuleBytes * std::countr_zero(bits));
    }
  }
  return filter;
}

bool TrackedBlocks::Add(std::uintptr_t address) {
  Zone* zone = MakeZone(address);
  if (zone == nullptr) return false;
  zone->StartsAround(address) |= StartBit(address);
  std::atomic<std::uint64_t>& region = zone->regions[RegionIndex(address)];
  std::uint64_t word = region;
  while (!region.compare_exchange_weak(word, (word | FilterBits(address)) + kOneAddition)) continue;
  return true;
}

bool TrackedBlocks::Remove(std::uintptr_t address) {
  Zone* zone = zones_[ZoneIndex(address)].load(std::memory_order_relaxed);
  if (zone == nullptr || !CanHold(address) ||
      (zone->StartsAround(address) & StartBit(address)) == 0) {
    return false;
  }
  zone->StartsAround(address) &= ~StartBit(address);
  std::atomic<std::uint64_t>& region = zone->regions[RegionIndex(address)];
  std::uint64_t word = region;
  while (!region.compare_exchange_weak(word, (word & -kSeen) | FilterOfRegion(*zone, address))) {
  }
  return true;
}

bool TrackedBlocks::VisitRegion(std::uintptr_t address) {
  Zone* zone = MakeZone(address);
  if (zone == nullptr) return false;
  std::atomic<std::uint64_t>& region = zone->regions[RegionIndex(address)];
  return (region & kSeen) == 0 && (region.fetch_or(kSeen) & kSeen) == 0;
}

}  // namespace stallprof::sampler
