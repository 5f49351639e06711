#include "sampler/heap.h"

#include <array>
#include <atomic>
#include <bit>
#include <utility>

#include "sampler/modules.h"
#include "sampler/next.h"
#include "sampler/system.h"
#include "sampler/thread.h"

namespace stallprof::sampler {
namespace {

using recording::AllocationRecord;

constinit std::array<std::atomic<std::uint8_t>, 16384> large_blocks_seen{};
constinit std::atomic<std::uint32_t> modest_blocks = 0;

// Whether this is one of the first large blocks of its caller, stack depth and size class. These
// are tracked even when some other site has spent the budget. The depth tells apart the users of
// one wrapper. A recursive program has depths without end, so a block that fits in the cache has
// this right only at first.
bool IsNovel(std::size_t bytes, const void* caller, std::uint64_t depth) {
  constexpr std::uint8_t kFirstFew = 4;
  constexpr std::size_t kModestBytes = std::size_t{128} * 1024;
  constexpr std::uint32_t kMostModestBlocks = 256;
  if (bytes < kModestBytes && modest_blocks.load(std::memory_order_relaxed) >= kMostModestBlocks) {
    return false;
  }
  const std::uint64_t magnitude = std::bit_width(bytes);
  const std::uint64_t key =
      reinterpret_cast<std::uint64_t>(caller) ^ (depth << 32) ^ (magnitude << 56);
  std::atomic<std::uint8_t>& seen = large_blocks_seen[(key * 0x9e3779b97f4a7c15) >> 50];
  const std::uint8_t count = seen.load(std::memory_order_relaxed);
  if (count >= kFirstFew) return false;
  seen.store(count + 1, std::memory_order_relaxed);
  if (bytes < kModestBytes) ++modest_blocks;
  return true;
}

// Tells sites apart without a walk. The return addresses into the program that lie just above the
// hook's frame reach past a wrapper or operator new. A wrong guess costs only precision.
std::size_t SiteOf(const void* caller, const void* frame, const StackBounds& stack) {
  constexpr std::size_t kWords = 16;
  constexpr std::uint64_t kMix = 0x9e3779b97f4a7c15;
  const auto at = reinterpret_cast<std::uint64_t>(frame);
  std::uint64_t key = reinterpret_cast<std::uint64_t>(caller) * kMix;
  const Module* program = ProgramModule();
  if (program != nullptr && at >= stack.low && at + 8 * kWords <= stack.high) {
    for (std::size_t i = 0; i < kWords; ++i) {
      const std::uint64_t word = static_cast<const std::uint64_t*>(frame)[i];
      key += program->Holds(word) ? word : 0;
    }
  }
  return (key * kMix) >> (64 - BlockSampler::kSiteBits);
}

// Reads the CPU clock, a system call, at most once a tick.
void FillBudgets(ThreadState& state) {
  const std::uint64_t coarse_ns = ReadClock(CLOCK_MONOTONIC_COARSE);
  if (coarse_ns == state.earned_at_ns) return;
  const std::uint64_t cpu_ns = ReadClock(CLOCK_THREAD_CPUTIME_ID);
  if (cpu_ns > state.earned_cpu_ns) state.blocks.Earn(cpu_ns - state.earned_cpu_ns);
  state.earned_at_ns = coarse_ns;
  state.earned_cpu_ns = cpu_ns;
}

// The hooks' fast paths are too short to time, and counting them would slow them. But a block that
// ends a countdown stands for as many calls as there are such blocks in its mean.
void ChargeSkippedCalls(ThreadState& state, std::size_t bytes) {
  constexpr std::uint64_t kPairNs = 2;  // A malloc and a free: see docs/performance.md.
  constexpr std::uint64_t kSlowPathNs = 100;
  const std::uint64_t mean_bytes = std::uint64_t{1} << countdown.mean_log2;
  const std::uint64_t calls = bytes == 0 || bytes >= kLargeBlockBytes ? 0 : mean_bytes / bytes;
  state.own_time.AddEstimated(calls * kPairNs + kSlowPathNs);
}

// Returns what it cost.
[[gnu::noinline]] std::uint64_t RecordAllocation(RingAccess& ring, AllocationRecord record) {
  ThreadState& state = ring.state();
  record.time_ns = Now();
  unwind::LoadCurrentRegisters(state.path.registers());
  state.path.Walk(state.stack);
  AnnounceModules(ring);
  const bool is_block = (record.flags & AllocationRecord::kAnonymousMapping) == 0;
  if ((is_block && !tracked_blocks.Add(record.address)) || !ring.WriteWithPath(record)) {
    if (is_block) tracked_blocks.Remove(record.address);
    ring.CountLostHeapRecord();
  }
  const std::uint64_t cost_ns = Now() - record.time_ns;
  state.own_time.AddWallTime(cost_ns);
  ring.AwaitRoom(ring.state().patience_ns);
  return cost_ns;
}

}  // namespace

constinit thread_local Countdown countdown{};

void PassOverBlock(std::size_t bytes) {
  constexpr std::uint16_t kMeanLog2 = 18;
  if (!process.start_attempted || bytes >= kLargeBlockBytes) return;
  if (current_thread != nullptr) ChargeSkippedCalls(*current_thread, bytes);
  countdown = {std::int64_t{1} << kMeanLog2, kMeanLog2};
}

void ConsiderBlock(const void* block, std::size_t bytes, const void* caller) {
  const bool is_small = bytes < kLargeBlockBytes;
  RingAccess ring = RingAccess::ForHook();
  if (!ring) {
    if (is_small) countdown = {1 << 13, 13};
    return;
  }
  ThreadState& state = ring.state();
  FillBudgets(state);
  ChargeSkippedCalls(state, bytes);
  AllocationRecord record{.address = reinterpret_cast<std::uintptr_t>(block), .bytes = bytes};
  const bool is_trackable =
      block != nullptr && bytes != 0 && TrackedBlocks::CanHold(record.address);
  // Growth is tracked outside the budget, so that its cost follows the footprint: a page fault
  // costs about as much as a walk, and a region holds eight pages.
  bool fresh = is_trackable && tracked_blocks.VisitRegion(record.address);
  if (is_small) {
    state.blocks.NoteGrowth(fresh);
    record.mean_log2 = std::exchange(countdown.mean_log2, state.blocks.CountdownMeanLog2());
    countdown.bytes = state.blocks.DrawCountdown(countdown.mean_log2) - 1;
  } else if (is_trackable) {
    fresh |= tracked_blocks.VisitRegion(record.address + bytes - 1);
  }
  if (!is_trackable) return;
  const std::uint64_t depth = state.stack.high - reinterpret_cast<std::uint64_t>(&record);
  const bool certain = fresh || (!is_small && IsNovel(bytes, caller, depth));
  record.thinning = certain ? 1 : state.blocks.Thinning(bytes, record.mean_log2);
  const std::uint32_t of_site =
      is_small ? state.blocks.ThinningOfSite(SiteOf(caller, __builtin_dwarf_cfa(), state.stack),
                                             record.mean_log2)
               : record.thinning;
  const bool is_rare = of_site < record.thinning;
  if (is_rare) record.thinning = of_site;
  record.flags = fresh ? AllocationRecord::kInFreshRegion : 0;
  const std::uint64_t kind = reinterpret_cast<std::uint64_t>(caller) + bytes;
  if (is_small ? !state.blocks.Chooses(record.thinning)
               : !state.blocks.ChoosesInRow(kind, record.thinning)) {
    return;
  }
  const std::uint64_t cost_ns = RecordAllocation(ring, record);
  if (is_rare) {
    state.blocks.SpendOnRareSite(cost_ns);
  } else if (!certain) {
    state.blocks.Spend(bytes, cost_ns);
  }
}

void ReleaseBlock(const void* block) {
  const auto address = reinterpret_cast<std::uintptr_t>(block);
  if (tracked_blocks.Remove(address)) RecordRelease(Now(), address, 0);
}

void RecordRelease(std::uint64_t time_ns, std::uintptr_t address, std::size_t unmapped_bytes) {
  RingAccess ring = RingAccess::ForHook();
  if (!ring) return;
  if (!ring.Write(recording::ReleaseRecord{time_ns, address, unmapped_bytes})) {
    ring.CountLostHeapRecord();
  }
  constexpr std::uint64_t kReleaseNs = 500;  // With cold caches.
  ring.state().own_time.AddEstimated(kReleaseNs);
  ring.AwaitRoom(ring.state().patience_ns);
}

void RecordAnonymousMapping(const void* address, std::size_t bytes) {
  RingAccess ring = RingAccess::ForHook();
  if (!ring) return;
  RecordAllocation(ring, {.address = reinterpret_cast<std::uintptr_t>(address),
                          .bytes = bytes,
                          .thinning = 1,
                          .flags = AllocationRecord::kAnonymousMapping});
}

}  // namespace stallprof::sampler
