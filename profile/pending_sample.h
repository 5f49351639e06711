#pragma once

#include <cstdint>
#include <optional>

#include "binary/code/address_recovery.h"
#include "profile/bucket_table.h"
#include "profile/model.h"
#include "recording/records.h"

namespace stallprof::profile {

// A sample on its way into the profile.
struct PendingSample {
  Sample sample;
  std::uint64_t recorded_ns;
  std::uint32_t thread;  // An index into ProcessLog::threads.
  std::uint32_t stream;
  BucketKey bucket;
  Id module;  // The leaf's.
  bool in_allocator;
  bool address_is_measured;                       // By the event itself: it needs no filter.
  std::optional<binary::RecoveredAccess> access;  // Unless `bucket` is settled already.
  std::int64_t stride = 0;                        // Of the access in its loop; 0 if unknown.
  const void* loop = nullptr;                     // Tells those loops apart.

  Id node = kNoId;  // Of its image's CallPaths.

  // Tells the instructions of accesses apart.
  std::uint64_t InstructionKey() const { return recording::MakeFrame(module, access->instruction); }
};

}  // namespace stallprof::profile
