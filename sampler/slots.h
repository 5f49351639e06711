// Slots on the boards that all threads of an image share (see RingControl). Safe in any hook.
#pragma once

#include <atomic>
#include <cstddef>
#include <new>

#include "recording/call_records.h"
#include "sampler/process.h"

namespace stallprof::sampler {

// kSlotBytes, or null if there are no more.
std::byte* ClaimSlot();

// The record's `serial` is set last, which shows it to the launcher.
template <typename Record>
Record* PutInSlot(const Record& record) {
  std::byte* slot = ClaimSlot();
  if (slot == nullptr) return nullptr;
  auto* placed = new (slot + sizeof(recording::RecordHeader)) Record(record);
  new (slot) recording::RecordHeader{Record::kType, recording::kSlotBytes};
  std::atomic_ref(placed->serial).store(process.serial, std::memory_order_release);
  return placed;
}

// In the child of a fork.
void ForgetParentSlots();

}  // namespace stallprof::sampler
