// Decodes the packets of Arm's Statistical Profiling Extension. Needs no library, so that the
// sampler's signal handler can use it.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "events/data_source.h"

namespace stallprof::events {

// One sampled operation.
struct SpeRecord {
  std::uint64_t ip = 0;
  std::uint64_t address = 0;
  std::uint64_t latency = 0;    // From dispatch to completion.
  std::uint64_t timestamp = 0;  // Of the generic timer; 0 if there was none.
  std::uint64_t events = 0;
  std::optional<std::uint64_t> source;  // Its meaning differs from core to core.
  bool is_load = false;
  bool in_kernel = false;

  // A perf_mem_data_src, for a load.
  std::uint64_t DataSource(bool is_neoverse) const {
    const bool from_peer = is_neoverse && (source == 9U || source == 10U || source == 12U);
    return (from_peer ? kFromPeer : 0) |
           LoadFrom(is_neoverse && source ? NeoverseLevel() : LevelByEvents(),
                    Has(kTlbAccess) || Has(kTlbWalk) ? std::optional(Has(kTlbWalk)) : std::nullopt);
  }

 private:
  enum Event {
    kL1Access = 2,
    kL1Refill = 3,
    kTlbAccess = 4,
    kTlbWalk = 5,
    kLastLevelAccess = 8,
    kLastLevelMiss = 9,
    kRemoteAccess = 10,
  };

  bool Has(Event event) const { return ((events >> event) & 1) != 0; }

  Level LevelByEvents() const {
    if (Has(kRemoteAccess)) return Level::kRemote;
    if (Has(kLastLevelMiss)) return Level::kBeyondL3;
    if (Has(kLastLevelAccess)) return Level::kL3;
    // A core that reports no last-level events says only that the load went beyond L1.
    return Has(kL1Access) && !Has(kL1Refill) ? Level::kL1 : Level::kUnknown;
  }

  // Another core's cache (9, 10 and 12) is about as far away as the system cache (11).
  Level NeoverseLevel() const {
    if (*source == 0) return Level::kL1;
    if (*source == 8) return Level::kL2;
    if (*source >= 9 && *source <= 12) return Level::kL3;
    if (*source == 13) return Level::kRemote;
    return *source == 14 ? Level::kRam : LevelByEvents();
  }
};

// Reads the bytes from `from` up to `to` of a circular buffer, whose size is a power of two.
class SpeReader {
 public:
  SpeReader(std::span<const std::uint8_t> circle, std::uint64_t from, std::uint64_t to)
      : circle_(circle),
        position_(from & (circle.size() - 1)),  // Far from where it would wrap.
        end_(position_ + (to - from > circle.size() ? 0 : to - from)) {}

  // Nothing at the end, where a record that was cut short is dropped.
  std::optional<SpeRecord> Next() {
    SpeRecord record;
    while (position_ < end_) {
      unsigned header = TakeByte();
      if (header == kEnd) return record;
      const bool is_extended = (header & 0xfc) == 0x20;
      // An extended header has the high bits of an index, and nothing with those is used here.
      const bool is_wanted = !is_extended || (header & 3) == 0;
      if (is_extended) header = TakeByte();
      if (header < 0x40) continue;  // Padding.
      std::uint64_t payload = 0;
      for (unsigned byte = 0; byte < 1U << ((header >> 4) & 3); ++byte) {
        payload |= std::uint64_t{TakeByte()} << (8 * byte);
      }
      if (position_ > end_) break;
      if (is_wanted) Add(header, payload, record);
      if (header == kTimestamp) return record;
    }
    return std::nullopt;
  }

 private:
  static constexpr unsigned kEnd = 0x01;
  static constexpr unsigned kTimestamp = 0x71;

  unsigned TakeByte() { return circle_[position_++ & (circle_.size() - 1)]; }

  static void Add(unsigned header, std::uint64_t payload, SpeRecord& record) {
    constexpr std::uint64_t kAddressBits = (std::uint64_t{1} << 56) - 1;  // Above them is a tag.
    if (header == 0xb0) {
      record.ip = payload & kAddressBits;
      record.in_kernel = ((payload >> 61) & 3) != 0;
    } else if (header == 0xb2) {
      record.address = payload & kAddressBits;
    } else if (header == 0x98) {
      record.latency = payload;
    } else if (header == 0x49) {
      record.is_load = (payload & 1) == 0;
    } else if (header == kTimestamp) {
      record.timestamp = payload;
    } else if ((header & 0xcf) == 0x42) {
      record.events = payload;
    } else if ((header & 0xcf) == 0x43) {
      record.source = payload;
    }
  }

  std::span<const std::uint8_t> circle_;
  std::uint64_t position_;
  std::uint64_t end_;
};

}  // namespace stallprof::events
