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

constexpr std::size_t kMaxSources = 32;
constexpr std::size_t kMaxPerfEvents = 96;  // Of all sources together.
constexpr std::size_t kMaxGroupEvents = 16;
// The most words that a RegionRecord's readings can take.
constexpr std::size_t kMaxReadings = 2 * kMaxSources + kMaxPerfEvents;
constexpr std::size_t kMaxRings = 4096;

// One thing that each thread is sampled by: its timer, or a group of perf events.
struct SourceConfig {
  enum Kind : std::uint8_t {
    kCpuTimer,  // All of these share the thread's one timer, at the first one's period.
    kPerfEvent,
    kPerfLoads,    // Of any operation, as IBS gives them; only loads are kept.
    kSpe,          // Packets in an AUX area.
    kNeoverseSpe,  // Likewise, with data sources that can be read.
  };
  Kind kind;
  bool record_registers;  // For recovering a data address after the run.
  bool is_polled;  // It could fire in a system call, so it sends no signal and has no call paths.
  bool is_scaled;  // Weights make up for the time that other events had the counters.
  std::uint16_t event;
  std::uint64_t period;        // 0 where the kernel adjusts it to hold a frequency.
  std::uint64_t later_period;  // The shortest after a thread's first samples, if it has a share.
  std::uint32_t share_ppm;  // Of the CPU time, that its samples may take; 0 if its rate is fixed.

  std::uint8_t first;    // Its leader's index in SamplerConfig::perf_events; the members follow.
  std::uint8_t size;     // With the leader.
  std::uint8_t trigger;  // The member that samples.
  // A sample weighs the trigger's period plus what the others counted, each times its factor.
  std::array<std::int16_t, kMaxGroupEvents> factors;

  std::uint8_t counted;        // Its first members that are counters of the launch's `group`.
  std::uint8_t group;          // On a hybrid CPU, a source for each kind of core may feed it.
  std::uint8_t first_reading;  // Where that group starts in a RegionRecord's readings.
};

// Beside the sampler, which loads it only for a `papi::` event.
constexpr const char* kPapiAddOn = "libstallprof-papi.so";
// Likewise, with the ABI's name and ".so". The launcher preloads the one that the program needs.
constexpr const char* kMpiAddOnPrefix = "libstallprof-mpi-";
constexpr const char* kPapiCpuComponent = "perf_event";
constexpr std::size_t kMaxPapiEvents = 8;
constexpr std::size_t kPapiNameBytes = 256;

struct PapiEventConfig {
  std::array<char, kPapiNameBytes> name;  // Both end in a zero.
  std::array<char, 32> component;
  std::int32_t period;  // For PAPI_overflow; 0 if the event is read instead.
  std::uint16_t event;
  bool records_registers;
};

struct SamplerConfig {
  std::uint64_t token;
  std::uint64_t pid_namespace;  // The launcher's, as an inode number.
  std::uint64_t tick_ns;
  std::uint64_t trace_limit_bytes;  // 0 without a trace.
  std::uint32_t ring_bytes;
  std::uint32_t ring_count;
  std::uint32_t source_count;
  std::uint32_t readings;
  std::uint32_t high_vectors_offset;  // Of zmm16 in x86's saved state; 0 if there is none.
  bool track_heap;
  bool has_cpu_ticks;  // Otherwise calls are timed by the clock, and ticks are nanoseconds.
  std::int32_t launcher_pid;
  std::uint32_t papi_event_count;
  bool papi_counter_overflows;  // A hardware one.
  std::uint32_t budget_ppm;     // The share of the CPU time that profiling may add.
  std::uint32_t signal_ns;      // An estimate of the kernel's work for one timer signal.
  std::array<SourceConfig, kMaxSources> sources;
  std::array<perf_event_attr, kMaxPerfEvents> perf_events;
  std::array<PapiEventConfig, kMaxPapiEvents> papi_events;

  // What a thread's first samples may cost beyond their share: 1 ms for each percent of budget.
  std::uint64_t CreditNs() const { return std::uint64_t{budget_ppm} * 100; }
};

// The launcher and every process under it may pause and resume collection.
class PauseSwitch {
 public:
  bool IsOn() const { return since_ns_.load(std::memory_order_relaxed) != 0; }

  void Set(bool on, std::uint64_t now_ns) {
    std::uint64_t since_ns = 0;
    if (on) {
      since_ns_.compare_exchange_strong(since_ns, now_ns);
    } else if ((since_ns = since_ns_.exchange(0)) != 0 && now_ns > since_ns) {
      past_ns_ += now_ns - since_ns;
    }
  }

  std::uint64_t TotalNs(std::uint64_t now_ns) const {
    const std::uint64_t past_ns = past_ns_;
    const std::uint64_t since_ns = since_ns_;
    return past_ns + (since_ns != 0 && now_ns > since_ns ? now_ns - since_ns : 0);
  }

 private:
  std::atomic<std::uint64_t> since_ns_;
  std::atomic<std::uint64_t> past_ns_;
};

enum WakeCause : std::uint32_t { kWokenByRing = 1, kWokenBySignal = 2 };

struct SegmentHeader {
  SamplerConfig config;
  std::atomic<std::uint32_t> wake;  // The futex that the launcher sleeps on; WakeCauses wake it.
  PauseSwitch pause;
  std::atomic<std::uint32_t> last_serial;
  std::atomic<std::uint32_t> rings_in_use;  // No ring past this many has ever been claimed.
  std::atomic<std::uint32_t> threads_without_ring;
  // An image is on its way, though nothing is attached, while the first is the later of these.
  std::atomic<std::uint64_t> last_exec_ns;
  std::atomic<std::uint64_t> last_arrival_ns;
  std::atomic<std::uint32_t> trace_stopped;
  alignas(64) std::atomic<std::uint64_t> trace_bytes;
  std::array<RingControl, kMaxRings> rings;
};

// Rings start on a page boundary for every page size up to 64 KiB.
constexpr std::size_t kSegmentHeaderBytes = (sizeof(SegmentHeader) + 0xffff) & ~std::size_t{0xffff};

constexpr std::size_t RingOffset(const SamplerConfig& config, std::size_t index) {
  return kSegmentHeaderBytes + index * config.ring_bytes;
}

}  // namespace stallprof::recording
