// The records of a simulation, and the names of its events. Like those of records.h they are stored
// on users' disks.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "recording/records.h"

namespace stallprof::recording {

constexpr std::string_view kSimulated = "simulated";  // The source of its events.

constexpr std::array<std::string_view, 4> kLevelNames = {"L1", "L2", "L3", "TLB"};
constexpr std::size_t kCacheLevels = 3;
constexpr std::size_t kTlb = 3;

// As in `l1_misses` and `tlb_memtime`.
inline std::string LevelEvent(std::size_t level, std::string_view quantity) {
  return (level == kTlb ? "tlb_" : "l" + std::to_string(level + 1) + "_") + std::string(quantity);
}

// As in `whatif1_memtime` and `probe1`. Both count from 1.
inline std::string WhatIfEvent(std::size_t number, std::string_view event) {
  return "whatif" + std::to_string(number) + "_" + std::string(event);
}
inline std::string ProbeEvent(std::size_t number) { return "probe" + std::to_string(number); }

// A call path, as one more call after a shorter path.
struct CallerRecord {
  static constexpr RecordType kType = RecordType::kCaller;
  // The two paths that have no record: the empty one, and one whose outer calls are not known.
  enum Root : std::uint32_t { kEmpty = 0, kTruncated = 1, kRoots = 2 };
  std::uint32_t id;  // They count up from kRoots.
  std::uint32_t parent;
  Frame frame;
};

// A bucket, with the most that it has held so far. Followed by two texts, each ended by a zero: a
// name or a path, and a source file.
struct DataRecord {
  static constexpr RecordType kType = RecordType::kData;
  enum Kind : std::uint32_t {
    kUnknown = 0,
    kAllocator = 1,
    kStack = 2,
    kThreadStorage = 3,
    kSite = 4,            // `place` is a caller. A bucket has a record for each of its own.
    kMappingSite = 5,     // Likewise.
    kVariable = 6,        // `place` is a frame, with the address in the module.
    kThreadVariable = 7,  // The same, with the offset in its thread-local block.
    kLocal = 8,           // `place` is a frame in its function.
    kFile = 9,
    kNamedHeap = 10,
    kNamedStatic = 11,
    kNamedStack = 12,
  };
  std::uint32_t id;
  Kind kind;
  std::uint64_t place;
  std::uint64_t peak_bytes;
  std::uint64_t peak_blocks;
  std::uint64_t detail;  // The bytes that a site's caller allocated, or a variable's user or line.
};

// What an instruction did since the last such record, in the stream's thread and region. Followed
// by a word for each event that is not 0: its index in the top byte, and the count below.
struct ExactCountsRecord {
  static constexpr RecordType kType = RecordType::kExactCounts;
  static constexpr std::uint32_t kNoData = ~std::uint32_t{0};
  static constexpr int kCountBits = 56;
  std::uint64_t time_ns;
  Frame frame;
  std::uint32_t caller;
  std::uint32_t data;
};

}  // namespace stallprof::recording
