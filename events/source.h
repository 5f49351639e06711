// What is opened on each thread, and the steps by which every kind of event gets there.
#pragma once

#include <absl/status/statusor.h>
#include <linux/perf_event.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "events/machine.h"
#include "events/rate.h"

namespace stallprof::events {

// A group of perf events, of which one samples.
struct Source {
  enum class Format {
    kSamples,
    kAnyOperation,  // IBS: only some samples are of loads.
    kSpe,
    kNeoverseSpe,
  };

  std::vector<perf_event_attr> members;  // The leader first.
  std::size_t trigger = 0;
  Format format = Format::kSamples;
  bool is_polled = false;  // It could fire in a system call, so it must send no signal.
  bool is_scaled = false;  // It may have to take turns at the counters, and its weights follow.
  // A sample's weight is the trigger's period and what the others counted, each times its factor.
  // Left empty, it is the period alone.
  std::vector<int> factors;
  std::optional<std::size_t> group;  // The counter group that its first members are.

  struct Papi {
    std::string name;
    std::string component;
  };
  // If set there are no members: PAPI opens it, to overflow at the event's period or, if that is 0,
  // to be read.
  std::optional<Papi> papi;

  const perf_event_attr& sampled() const { return members[trigger]; }
};

struct Event {
  std::string name;
  std::string source;              // "timer", "software" or "hardware".
  bool counts_time = false;        // In nanoseconds.
  std::uint64_t period = 0;        // 0 where the kernel adjusts it to hold a frequency.
  std::uint64_t later_period = 0;  // If not 0, the period once a thread has run for a while.
  std::vector<Source> sources;     // Their samples add up. None means a POSIX CPU-time timer.
  std::uint64_t data_source = 0;   // A perf_mem_data_src that is true of every sample, if any is.
  std::string note;                // If it is sampled otherwise than was asked.
  std::string remark;              // What a reader of its figures must know.
  bool rate_is_fixed = false;      // By the user, so the overhead budget leaves it alone.
};

// Primes, so that samples do not keep step with a loop.
constexpr std::uint64_t kDefaultHertz = 251;
// Faster than this, a thread spends more time being sampled than running.
constexpr std::uint64_t kShortestPeriodNs = 50'000;

constexpr std::uint64_t kAccessFields =
    PERF_SAMPLE_ADDR | PERF_SAMPLE_WEIGHT | PERF_SAMPLE_DATA_SRC;

// "cannot sample NAME: cause.\nremedy"
absl::Status Refusal(std::string_view name, std::string_view cause, std::string_view remedy);

struct Obstacle {
  std::string cause;   // A clause.
  std::string remedy;  // A sentence.
};

// Why an event gave `error` when it was opened.
Obstacle ExplainOpenFailure(const perf_event_attr& event, int error, const Machine& machine);

// A perf name, a raw code (r08d1 or 0x08d1) or a libpfm4 name. NotFound if no event has that name.
absl::StatusOr<perf_event_attr> Encode(const std::string& code);

// In user mode only, on the clock of all other records, and read with its group.
perf_event_attr ForCounting(perf_event_attr event);
// Likewise, and with the fields that every sample of ours has.
perf_event_attr ForSampling(perf_event_attr event);

// perf's task-clock or cpu-clock.
perf_event_attr ClockEvent(std::uint64_t clock, std::uint64_t period_ns);

absl::Status SetRate(std::string_view name, Rate rate, const Machine& machine,
                     perf_event_attr& event);

bool IsGenericHardware(const perf_event_attr& event);

// `source` itself. On a hybrid CPU an event counts on one kind of core, so there it gives a source
// for each kind if its events are generic, and else one for the performance cores.
std::vector<Source> ForEachKindOfCore(Source source, const Machine& machine);

}  // namespace stallprof::events
