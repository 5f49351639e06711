// Records the life of tracked heap blocks. Called from allocation hooks, never from the handler;
// nothing here allocates or changes errno.
#pragma once

#include <cstddef>
#include <cstdint>

#include "sampler/block_sampler.h"
#include "sampler/next.h"
#include "sampler/process.h"
#include "sampler/tracked_blocks.h"

namespace stallprof::sampler {

struct Countdown {
  std::int64_t bytes = -1;  // Below 0 in a new thread, so that its first call takes the slow path.
  std::uint16_t mean_log2;
};
extern constinit thread_local Countdown countdown __attribute__((visibility("hidden")));

// The whole cost of most allocations. If false, call ConsiderBlock with the result.
[[gnu::always_inline]] inline bool SkipsBlock(std::size_t bytes) {
  return __builtin_expect(
      bytes < kLargeBlockBytes && (countdown.bytes -= static_cast<std::int64_t>(bytes)) >= 0, 1);
}

inline bool TracksHeap() { return !Next().allocator_is_sanitizer && process.config.track_heap; }
// Instead of ConsiderBlock where the heap is not tracked, so that the thread rarely asks again.
void PassOverBlock(std::size_t bytes);

// `block` may be null. `caller` is the hook's return address.
void ConsiderBlock(const void* block, std::size_t bytes, const void* caller);

// For a block about to be freed, for which tracked_blocks.MayHold is true.
void ReleaseBlock(const void* block);
void RecordRelease(std::uint64_t time_ns, std::uintptr_t address, std::size_t unmapped_bytes);

void RecordAnonymousMapping(const void* address, std::size_t bytes);

// Runs an allocation that SkipsBlock did not skip.
template <typename Allocate>
[[gnu::always_inline]] inline void* AllocateAndConsider(std::size_t bytes, Allocate allocate) {
  if (!TracksHeap()) {
    PassOverBlock(bytes);
    return allocate();
  }
  void* block = allocate();
  ConsiderBlock(block, bytes, __builtin_return_address(0));
  return block;
}

}  // namespace stallprof::sampler
