#include "sampler/tracked_blocks.h"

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

bool TrackedBlocks::Add(std::uintptr_t address) {
  Zone* zone = MakeZone(address);
  if (zone != nullptr) zone->starts.Set(address / kGranuleBytes);
  return zone != nullptr;
}

bool TrackedBlocks::Remove(std::uintptr_t address) {
  Zone* zone = zones_[ZoneIndex(address)].load(std::memory_order_relaxed);
  return zone != nullptr && CanHold(address) && zone->starts.Clear(address / kGranuleBytes);
}

bool TrackedBlocks::VisitRegion(std::uintptr_t address) {
  Zone* zone = MakeZone(address);
  const std::size_t region = address / recording::kHeapRegionBytes;
  return zone != nullptr && !zone->regions.Test(region) && zone->regions.Set(region);
}

}  // namespace stallprof::sampler
