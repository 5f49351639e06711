// Reads and writes Linux's perf_mem_data_src. Needs no library.
#pragma once

#include <linux/perf_event.h>

#include <array>
#include <cstdint>
#include <optional>

namespace stallprof::events {

// What served an access. The numbers are stored in profiles.
enum class Level : std::uint8_t {
  kUnknown,
  kL1,
  kFillBuffer,  // It missed L1, and the line was already on its way.
  kL2,
  kL3,
  kRam,
  kRemote,    // Another node's cache or memory.
  kBeyondL3,  // The CPU did not say where.
  kOther,     // I/O, uncached, persistent or CXL memory, or a cache in front of memory.
};

constexpr std::array<const char*, 9> kLevelNames = {"",    "L1",     "LFB",     "L2",   "L3",
                                                    "RAM", "remote", "L3 miss", "other"};

constexpr bool IsLoad(std::uint64_t source) { return (source & PERF_MEM_OP_LOAD) != 0; }
constexpr bool IsStore(std::uint64_t source) { return (source & PERF_MEM_OP_STORE) != 0; }

// There are two fields for it, and some CPUs and kernels fill only one.
constexpr Level LevelOf(std::uint64_t source) {
  using enum Level;
  const auto has = [source](std::uint64_t flags) {
    return ((source >> PERF_MEM_LVL_SHIFT) & flags) != 0;
  };
  const std::uint64_t number = (source >> PERF_MEM_LVLNUM_SHIFT) & 15;
  // AMD calls another core's cache on the same node remote, and before Zen 4 its own L3 too.
  // Older kernels give the second with no hops.
  constexpr int kHopsShift = 43;
  constexpr std::uint64_t kSameNode = 1;
  const bool is_near = ((source >> kHopsShift) & 7) == kSameNode || has(PERF_MEM_LVL_L3);
  if (is_near && has(PERF_MEM_LVL_REM_CCE1)) return kL3;
  if (((source >> PERF_MEM_REMOTE_SHIFT) & 1) != 0 ||
      has(PERF_MEM_LVL_REM_RAM1 | PERF_MEM_LVL_REM_RAM2 | PERF_MEM_LVL_REM_CCE1 |
          PERF_MEM_LVL_REM_CCE2)) {
    return kRemote;
  }
  // Then the level that is named did not serve it.
  if (has(PERF_MEM_LVL_MISS) && !has(PERF_MEM_LVL_HIT)) {
    return has(PERF_MEM_LVL_L3) || number == PERF_MEM_LVLNUM_L3 ? kBeyondL3 : kUnknown;
  }
  constexpr std::array<Level, 16> kByNumber = {
      kUnknown, kL1,    kL2,    kL3, kOther,      kFillBuffer, kOther, kL1,
      kOther,   kOther, kOther, kL3, kFillBuffer, kRam,        kOther, kUnknown};
  const Level numbered = kByNumber[number];
  if (numbered != kUnknown) return numbered;
  if (has(PERF_MEM_LVL_LOC_RAM)) return kRam;
  if (has(PERF_MEM_LVL_L3)) return kL3;
  if (has(PERF_MEM_LVL_L2)) return kL2;
  if (has(PERF_MEM_LVL_LFB)) return kFillBuffer;
  if (has(PERF_MEM_LVL_L1)) return kL1;
  return has(PERF_MEM_LVL_IO | PERF_MEM_LVL_UNC) ? kOther : kUnknown;
}

// The line came from another core's cache, where it had been modified (HITM).
constexpr bool WasModifiedElsewhere(std::uint64_t source) {
  return ((source >> PERF_MEM_SNOOP_SHIFT) & PERF_MEM_SNOOP_HITM) != 0;
}

// The line came from another core's cache, modified or not. Arm's cores say no more than this.
constexpr std::uint64_t kFromPeer = std::uint64_t{1} << 39;

// Whether the page tables had to be walked, if that is known.
constexpr std::optional<bool> MissedTlb(std::uint64_t source) {
  const std::uint64_t flags = source >> PERF_MEM_TLB_SHIFT;
  if ((flags & (PERF_MEM_TLB_HIT | PERF_MEM_TLB_MISS)) == 0) return std::nullopt;
  return (flags & PERF_MEM_TLB_HIT) == 0;
}

constexpr std::uint64_t LoadFrom(Level level, std::optional<bool> missed_tlb) {
  constexpr std::array<std::uint64_t, kLevelNames.size()> kFlags = {
      PERF_MEM_LVL_NA,
      PERF_MEM_LVL_HIT | PERF_MEM_LVL_L1,
      PERF_MEM_LVL_HIT | PERF_MEM_LVL_LFB,
      PERF_MEM_LVL_HIT | PERF_MEM_LVL_L2,
      PERF_MEM_LVL_HIT | PERF_MEM_LVL_L3,
      PERF_MEM_LVL_HIT | PERF_MEM_LVL_LOC_RAM,
      PERF_MEM_LVL_HIT | PERF_MEM_LVL_REM_RAM1,
      PERF_MEM_LVL_MISS | PERF_MEM_LVL_L3,
      PERF_MEM_LVL_HIT | PERF_MEM_LVL_UNC};
  const std::uint64_t tlb = !missed_tlb   ? PERF_MEM_TLB_NA
                            : *missed_tlb ? PERF_MEM_TLB_MISS | PERF_MEM_TLB_WK
                                          : PERF_MEM_TLB_HIT;
  return PERF_MEM_OP_LOAD | (kFlags[static_cast<std::size_t>(level)] << PERF_MEM_LVL_SHIFT) |
         (tlb << PERF_MEM_TLB_SHIFT);
}

}  // namespace stallprof::events
