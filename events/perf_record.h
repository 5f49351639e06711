// Decodes the samples that the kernel writes for perf_event. Needs no library, so that the
// sampler's signal handler can use it.
#pragma once

#include <linux/perf_event.h>

#include <cstdint>
#include <span>

namespace stallprof::events {

struct PerfSample {
  std::uint64_t ip = 0;
  std::uint64_t time_ns = 0;
  std::uint64_t address = 0;
  std::uint64_t cpu = 0;
  std::uint64_t period = 0;
  std::uint64_t weight = 0;
  std::uint64_t data_source = 0;
};

constexpr std::uint64_t kDecodedSampleFields =
    PERF_SAMPLE_IP | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR | PERF_SAMPLE_CPU | PERF_SAMPLE_PERIOD |
    PERF_SAMPLE_WEIGHT | PERF_SAMPLE_DATA_SRC;

// `body` follows the header of a PERF_RECORD_SAMPLE, with its fields in the order that
// perf_event_open(2) gives. False if it is short, or `sample_type` has a field not listed above.
inline bool DecodePerfSample(std::uint64_t sample_type, std::span<const std::uint64_t> body,
                             PerfSample& sample) {
  std::size_t next = 0;
  const auto take = [&](std::uint64_t field, std::uint64_t& value) {
    if ((sample_type & field) == 0) return;
    if (next < body.size()) value = body[next];
    ++next;
  };
  take(PERF_SAMPLE_IP, sample.ip);
  take(PERF_SAMPLE_TIME, sample.time_ns);
  take(PERF_SAMPLE_ADDR, sample.address);
  take(PERF_SAMPLE_CPU, sample.cpu);
  take(PERF_SAMPLE_PERIOD, sample.period);
  take(PERF_SAMPLE_WEIGHT, sample.weight);
  take(PERF_SAMPLE_DATA_SRC, sample.data_source);
  sample.cpu &= 0xffffffff;
  return next <= body.size() && (sample_type & ~kDecodedSampleFields) == 0;
}

}  // namespace stallprof::events
