#include "sampler/sample_writer.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "events/spe.h"
#include "sampler/modules.h"
#include "sampler/papi_source.h"
#include "sampler/regions.h"
#include "sampler/system.h"

namespace stallprof::sampler {
namespace {

using recording::LossRecord;
using recording::SampleRecord;
using recording::SourceConfig;

bool IsInKernel(const PerfRecord& record) {
  return (record.header.misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL;
}

}  // namespace

STALLPROF_HOT_CODE SampleWriter::SampleWriter(RingAccess& ring, const ucontext_t& context,
                                              std::uint64_t now_ns)
    : ring_(ring), state_(ring.state()), context_(context), now_ns_(now_ns), paused_(IsPaused()) {
  unwind::LoadSignalContext(context, state_.path.registers());
}

STALLPROF_HOT_CODE void SampleWriter::TakeTimerSample(const siginfo_t& info) {
  const TimerSample sample = state_.timer.Expired(info, context_);
  for (std::size_t i = 0; i < process.config.source_count && !paused_; ++i) {
    const SourceConfig& config = process.config.sources[i];
    if (config.kind != SourceConfig::kCpuTimer || config.event == recording::kNoEvent) continue;
    sample.is_late ? state_.path.SetLeafOnly(0) : state_.path.Walk(state_.stack);
    const std::uint16_t flags = sample.in_kernel ? SampleRecord::kInKernel : 0;
    Write({now_ns_, sample.weight_ns, CurrentCpu(), config.event, flags}, nullptr,
          config.record_registers && !sample.in_kernel && !sample.is_late);
  }
}

void SampleWriter::TakePapiSamples(bool reads_counts) {
  const PapiWeights weights = SamplePapi(ring_, context_, reads_counts);
  for (std::size_t i = 0; i < process.config.papi_event_count && !paused_; ++i) {
    if (weights[i] == 0) continue;
    state_.path.Walk(state_.stack);
    const recording::PapiEventConfig& config = process.config.papi_events[i];
    Write({now_ns_, weights[i], CurrentCpu(), config.event}, nullptr, config.records_registers);
  }
}

std::uint32_t SampleWriter::DrainPerfSources() {
  std::uint32_t signalling = 0;
  for (std::size_t i = 0; i < process.config.source_count; ++i) {
    PerfSource& source = state_.perf_sources[i];
    if (source.config() != nullptr && Drain(source)) signalling |= 1U << i;
  }
  return signalling;
}

// Only the newest sample can have happened on the stack that the thread has now. True if there is
// such a one.
bool SampleWriter::Drain(PerfSource& source) {
  const std::uint64_t head = source.head();
  std::uint64_t position = source.tail();
  if (position >= head) return false;
  PerfRecord record;
  std::uint64_t after_newest = 0;
  while (position < head && !source.config()->is_polled) {
    position = source.ReadAt(position, record);
    if (record.header.type == PERF_RECORD_SAMPLE && !IsSamplerCode(record.sample.ip)) {
      after_newest = position;
      newest_perf_ns_ = std::max(newest_perf_ns_, record.sample.time_ns);
    }
  }
  for (position = source.tail(); position < head;) {
    position = source.ReadAt(position, record);
    if (record.header.type == PERF_RECORD_SAMPLE) {
      TakePerfSample(source, record, position == after_newest);
    } else if (record.header.type == PERF_RECORD_AUX) {
      TakeSpeSamples(source, record);
    } else if (record.header.type == PERF_RECORD_THROTTLE && !paused_) {
      ring_.Write(LossRecord{LossRecord::kThrottled, 0, 1});
    } else if (record.lost != 0 && !paused_ && source.aux().empty() &&
               source.config()->event != recording::kNoEvent) {
      ring_.CountLostSamples(record.lost);  // The others' next record makes up for a lost one.
    }
  }
  source.ReleaseUpTo(head);
  return after_newest != 0;
}

std::uint64_t SampleWriter::Weigh(PerfSource& source, const events::PerfSample& sample,
                                  const Reading& change) {
  const SourceConfig& config = *source.config();
  std::uint64_t period = config.period != 0 ? source.period() : sample.period;
  // An overflow that comes whole periods late stands for all of them.
  const std::uint64_t counted = change[2 + config.trigger];
  if (config.kind == SourceConfig::kPerfEvent && counted >= 2 * period) period = counted;
  std::int64_t sum = 0;
  for (std::size_t member = 0; member < config.size; ++member) {
    sum += config.factors[member] *
           static_cast<std::int64_t>(member == config.trigger ? period : change[2 + member]);
  }
  const auto weight = static_cast<std::uint64_t>(std::max<std::int64_t>(sum, 0));
  const events::PerfCounts& counts = sample.counts;
  if (!config.is_scaled || counts.running_ns == 0 || counts.running_ns >= counts.enabled_ns) {
    return weight;
  }
  constexpr std::uint64_t kOne = 256;
  const std::uint64_t scale = counts.enabled_ns * kOne / counts.running_ns;
  if (scale > kOne + kOne / 50 && source.NoteMultiplexed()) {
    ring_.Write(LossRecord{LossRecord::kMultiplexed, 0, 1});
  }
  return weight * scale / kOne;
}

void SampleWriter::WriteCounts(const SourceConfig& config, const events::PerfCounts& counts,
                               const Reading& change) {
  // Time that the source for the other kind of core has reported is not reported again.
  std::uint64_t& reported_ns = state_.group_enabled_ns[config.group];
  const std::uint64_t enabled_ns = std::max(counts.enabled_ns, reported_ns) - reported_ns;
  reported_ns += enabled_ns;
  if (paused_ && config.group == 0) state_.paused_cpu_ns += enabled_ns;
  if (paused_) return;
  ring_.Write(recording::CountsRecord{config.group, enabled_ns, change[1]},
              {reinterpret_cast<const char*>(&change[2]), sizeof change[2] * config.counted},
              recording::RingWriter::Priority::kOrdinary);
}

void SampleWriter::TakePerfSample(PerfSource& source, const PerfRecord& record, bool has_stack) {
  const SourceConfig& config = *source.config();
  const events::PerfSample& sample = record.sample;
  // An interrupt can skid into the kernel, and some events cannot be kept out of it.
  const bool in_kernel = IsInKernel(record);
  const bool is_wanted = config.kind != SourceConfig::kPerfLoads ||
                         (events::IsLoad(sample.data_source) && sample.address != 0 && !in_kernel);
  if (IsSamplerCode(sample.ip) || !is_wanted) return;
  const Reading change = source.SinceLastSample(sample.counts);
  if (config.counted != 0) WriteCounts(config, sample.counts, change);
  if (paused_) return;

  // An interrupt that skidded into the kernel was for the code that the thread returns to.
  const std::uint64_t pc = state_.path.registers().pc;
  const std::uint64_t ip = in_kernel ? pc : sample.ip;
  const bool at_sample = has_stack && sample.ip == pc;
  std::uint16_t flags = 0;
  has_stack ? state_.path.Walk(state_.stack) : state_.path.SetLeafOnly(ip);
  if (has_stack && ip != pc) {
    state_.path.AddLeaf(ip);
    flags = SampleRecord::kSkidded;
  }
  const recording::MemoryAccess access{sample.address, sample.latency, sample.data_source};
  Write({sample.time_ns, Weigh(source, sample, change), sample.cpu, config.event, flags},
        sample.address != 0 && !in_kernel ? &access : nullptr,
        config.record_registers && at_sample);
}

// The bytes start where the last range ended, so that a lost announcement loses nothing.
void SampleWriter::TakeSpeSamples(PerfSource& source, const PerfRecord& record) {
  const SourceConfig& config = *source.config();
  if (source.aux().empty()) return;
  const std::uint64_t end = record.body[0] + record.body[1];
  events::SpeReader reader(source.aux(), source.aux_tail(), end);
  for (auto load = reader.Next(); load && !paused_; load = reader.Next()) {
    if (!load->is_load || load->in_kernel || load->address == 0 || IsSamplerCode(load->ip))
      continue;
    const std::uint64_t age_ns =
        std::min(NsSinceTimestamp(load->timestamp), now_ns_ - state_.start_ns);
    const recording::MemoryAccess access{
        load->address, load->latency, load->DataSource(config.kind == SourceConfig::kNeoverseSpe)};
    state_.path.SetLeafOnly(load->ip);
    Write({now_ns_ - age_ns, config.period, CurrentCpu(), config.event}, &access, false);
  }
  source.ReleaseAuxUpTo(end);
  if ((record.body[2] & PERF_AUX_FLAG_TRUNCATED) != 0) {
    ring_.Write(LossRecord{LossRecord::kTruncated, 0, 1});
  }
}

STALLPROF_HOT_CODE [[gnu::flatten]] void SampleWriter::Write(SampleRecord record,
                                                             const recording::MemoryAccess* access,
                                                             bool with_registers) {
  constexpr std::size_t kMostBytes = sizeof *access + sizeof(recording::FirstLanes) +
                                     sizeof(RecordedRegisters) + 8 +
                                     recording::kMaxLargeFrames * sizeof(recording::LargeFrame);
  std::array<std::uint64_t, kMostBytes / 8> extra;
  std::size_t words = 0;
  const auto add = [&](const auto& part, SampleRecord::Flag flag) {
    std::memcpy(&extra[words], &part, sizeof part);
    words += sizeof part / 8;
    record.flags |= flag;
  };
  if (access != nullptr) add(*access, SampleRecord::kHasAccess);
  if (with_registers) {
    const auto lanes = CopyFirstLanes(context_, process.config.high_vectors_offset);
    if (lanes) add(*lanes, SampleRecord::kHasFirstLanes);
    add(CopyRegisters(context_), kHasRegisters);
  }
  const std::span<const recording::LargeFrame> large = state_.path.large_frames();
  if (!large.empty()) add(std::uint64_t{large.size()}, SampleRecord::kHasLargeFrames);
  for (const recording::LargeFrame& frame : large) add(frame, SampleRecord::kHasLargeFrames);
  AnnounceModules(ring_);
  const std::uint32_t region =
      state_.regions == nullptr ? 0 : state_.regions->OpenSince(record.time_ns);
  if (region != state_.marked_region && ring_.Write(recording::RegionMarkRecord{region})) {
    state_.marked_region = region;
  }
  if (!ring_.WriteWithPath(record, {extra.data(), words}) && record.event != recording::kNoEvent) {
    ring_.CountLostSamples(1);
  }
}

}  // namespace stallprof::sampler
