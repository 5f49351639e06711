// One thread's group of perf events, of which one samples. Used by that thread alone, and safe in
// the handler.
//
// It needs no descriptor: a mapped event lives and signals until it is unmapped, and every sample
// carries the whole group's counts. Only regions, which must read the counts at once, keep one.
#pragma once

#include <linux/perf_event.h>

#include <array>
#include <csignal>
#include <cstdint>
#include <span>
#include <utility>

#include "events/perf_record.h"
#include "recording/segment.h"
#include "sampler/pace.h"

namespace stallprof::sampler {

// A group's totals: enabled time, running time, and then each member's count.
using Reading = std::array<std::uint64_t, 2 + recording::kMaxGroupEvents>;

// A copy of a record in the kernel's buffer.
struct PerfRecord {
  perf_event_header header;
  std::array<std::uint64_t, 16 + recording::kMaxGroupEvents> body;
  events::PerfSample sample;  // For PERF_RECORD_SAMPLE; it points into `body`.
  std::uint64_t lost;         // For the two types that count lost samples.
};

class PerfSource {
 public:
  // These two return 0 or an errno value. A `period` of 0 is the configured one.
  int Start(const recording::SourceConfig& config, std::uint32_t tid, bool keep_descriptor,
            std::uint64_t period);
  int descriptor_error() const { return descriptor_error_; }
  void Stop();
  // In the child of a fork, which has the descriptor but not the mappings.
  void Forget();

  static bool Sent(const siginfo_t& info);

  const recording::SourceConfig* config() const { return config_; }  // Null when stopped.
  // In events, or in nanoseconds where the kernel holds a frequency.
  std::uint64_t period() const { return period_; }
  // After a sample. Returns the period to start again with, to follow the budget, or 0.
  std::uint64_t Spend(std::uint64_t cost_ns);

  std::uint64_t tail() const { return page_->data_tail; }
  std::uint64_t head() const { return __atomic_load_n(&page_->data_head, __ATOMIC_ACQUIRE); }
  // Returns the position after the record.
  std::uint64_t ReadAt(std::uint64_t position, PerfRecord& record) const;
  void ReleaseUpTo(std::uint64_t position) {
    __atomic_store_n(&page_->data_tail, position, __ATOMIC_RELEASE);
  }

  std::span<const std::uint8_t> aux() const { return {aux_, aux_bytes_}; }
  std::uint64_t aux_tail() const { return page_->aux_tail; }
  void ReleaseAuxUpTo(std::uint64_t position) {
    __atomic_store_n(&page_->aux_tail, position, __ATOMIC_RELEASE);
  }

  // What was counted since the last sample that was passed here.
  Reading SinceLastSample(const events::PerfCounts& counts);
  // What was counted since the last call. False if there is no descriptor, or it is no longer ours.
  bool SinceLastRead(Reading& change);

  // True the first time only.
  bool NoteMultiplexed() { return !std::exchange(was_multiplexed_, true); }

 private:
  int MapMember(long descriptor, std::size_t member);
  int MapBuffers(long descriptor, std::size_t pages);
  int MapTrigger(long descriptor, const recording::SourceConfig& config);
  bool OwnsDescriptor() const;
  void Release();

  const recording::SourceConfig* config_;
  perf_event_mmap_page* page_;  // The trigger's.
  std::size_t data_bytes_;
  std::uint8_t* aux_;
  std::size_t aux_bytes_;
  std::array<std::byte*, recording::kMaxGroupEvents> other_pages_;
  int descriptor_;  // 0 for none.
  int descriptor_error_;
  std::uint64_t id_;
  bool was_multiplexed_;
  std::uint64_t period_;
  Pace pace_;
  std::uint64_t judged_cpu_ns_;
  Reading last_sample_;
  Reading last_read_;
};

// Called once, at start-up.
void PreparePerfSources();
// Whether a hardware counter sends signals.
bool HasCounterSignals();

}  // namespace stallprof::sampler
