// The shared memory between a launcher and the processes under it: this header, then the rings.
//
// It is a System V segment, marked for removal as soon as it is made. Linux still lets processes
// attach to it by number, so it needs no descriptor and no name, and vanishes with its last user.
#pragma once

#include <linux/perf_event.h>

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "recording/ring.h"

namespace stallprof::recording {

// Holds "ID:TOKEN": the segment's number, and a random number that proves it is still the same one.
constexpr const char* kSegmentVariable = "STALLPROF_SEGMENT";

constexpr std::size_t kMaxSources = 16;
constexpr std::size_t kMaxRings = 4096;

// One thing that interrupts each thread.
struct SourceConfig {
  enum Kind : std::uint8_t { kCpuTimer, kPerfEvent };
  Kind kind;
  bool record_registers;  // For recovering a data address after the run.
  std::uint16_t event;
  std::uint64_t period;        // 0 where the kernel adjusts it to hold a frequency.
  std::uint64_t later_period;  // If not 0, a timer changes to this after its first samples.
  perf_event_attr attributes;
};

struct SamplerConfig {
  std::uint64_t token;
  std::uint64_t pid_namespace;  // The launcher's, as an inode number.
  std::uint64_t tick_ns;
  std::uint32_t ring_bytes;
  std::uint32_t ring_count;
  std::uint32_t source_count;
  bool track_heap;
  std::array<SourceConfig, kMaxSources> sources;
};

struct SegmentHeader {
  SamplerConfig config;
  std::atomic<std::uint32_t> wake;  // The futex that the launcher sleeps on; 1 wakes it.
  std::atomic<std::uint32_t> paused;
  std::atomic<std::uint32_t> last_serial;
  std::atomic<std::uint32_t> rings_in_use;  // No ring past this many has ever been claimed.
  std::atomic<std::uint32_t> threads_without_ring;
  // An image is on its way, though nothing is attached, while the first is the later of these.
  std::atomic<std::uint64_t> last_exec_ns;
  std::atomic<std::uint64_t> last_arrival_ns;
  std::array<RingControl, kMaxRings> rings;
};

// Rings start on a page boundary for every page size up to 64 KiB.
constexpr std::size_t kSegmentHeaderBytes = (sizeof(SegmentHeader) + 0xffff) & ~std::size_t{0xffff};

constexpr std::size_t RingOffset(const SamplerConfig& config, std::size_t index) {
  return kSegmentHeaderBytes + index * config.ring_bytes;
}

}  // namespace stallprof::recording
