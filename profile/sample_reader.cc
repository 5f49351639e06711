#include "profile/sample_reader.h"

#include <algorithm>
#include <utility>

#include "events/data_source.h"

namespace stallprof::profile {
namespace {

using recording::SampleRecord;

// Bounds the memory for a long run, and is plenty for the statistics that place samples.
constexpr std::size_t kBatchSamples = std::size_t{1} << 19;
constexpr std::size_t kProgressSamples = 256;
constexpr int kFieldSamples = 3;  // With this many, an access is likely to be asked for its field.

}  // namespace

SampleReader::SampleReader(Image image, ModuleTable& modules)
    : image_(std::move(image)),
      modules_(modules),
      code_(modules),
      skid_(modules, image_.launch.architecture),
      accesses_(image_.launch, image_.modules, code_),
      stores_(code_) {}

void SampleReader::OnCounts(const recording::CountsRecord& record,
                            std::span<const std::uint64_t> counts) {
  const std::optional<Interval> interval = CountTable::MakeInterval(image_.groups, record, counts);
  if (!thread() || !interval) return;
  Interval& sum = batch_.counted[{*thread(), interval->first_counter}];
  sum.first_counter = interval->first_counter;
  sum.enabled_ns += interval->enabled_ns;
  sum.running_ns += interval->running_ns;
  for (std::size_t i = 0; i < counts.size(); ++i) sum.counts[i] += interval->counts[i];
  threads_[*thread()].unplaced.push_back(*interval);
}

void SampleReader::OnRegionMark(const recording::RegionMarkRecord& record) {
  if (thread()) threads_[*thread()].region = static_cast<std::int64_t>(record.region);
}

void SampleReader::OnValue(const recording::ValueRecord& record, std::string_view name) {
  batch_.points.push_back({thread(), RunTime(record.time_ns), std::string(name), record.value});
  if (batch_.points.size() == kBatchSamples)
    image_.on_full({.points = std::exchange(batch_.points, {})});
}

void SampleReader::Translate(std::span<const recording::Frame> frames) {
  const std::size_t shared = std::ranges::mismatch(frames, last_frames_).in1 - frames.begin();
  last_frames_.assign(frames.begin(), frames.end());
  translated_.resize(shared);
  for (const recording::Frame frame : frames.subspan(shared)) {
    const Id module = translated_.emplace_back(image_.modules.Translate(frame)).module;
    if (module == kNoId) continue;
    if (module >= is_prefetched_.size()) is_prefetched_.resize(module + 1);
    if (!is_prefetched_[module]) modules_.Prefetch(module);
    is_prefetched_[module] = true;
  }
  frames_ = translated_;
}

void SampleReader::EndIntervals(ThreadProgress& own, const PendingSample& pending) {
  for (Interval& interval : own.unplaced) {
    std::int64_t& last_path = own.last_paths.try_emplace(interval.first_counter, -1).first->second;
    interval.time_ns = pending.sample.time_ns;
    interval.path = pending.node;
    interval.previous_path = std::exchange(last_path, pending.node);
    interval.region = own.region;
    batch_.intervals[pending.thread].push_back(interval);
  }
  own.unplaced.clear();
}

void SampleReader::OnSample(const recording::DecodedSample& recorded) {
  const SampleRecord& record = recorded.record;
  const std::optional<std::uint32_t> owner = thread();
  if (!owner) return;
  ThreadProgress& own = threads_[*owner];
  const bool in_kernel = (record.flags & SampleRecord::kInKernel) != 0;
  Translate(recorded.path.frames);
  if ((record.flags & SampleRecord::kSkidded) != 0) skid_.Mend(frames_);
  PendingSample pending{{.time_ns = RunTime(record.time_ns),
                         .cpu = record.cpu,
                         .weight = static_cast<std::int64_t>(record.weight),
                         .flags = (recorded.path.complete ? Sample::kCompleteStack : 0L) |
                                  (in_kernel ? Sample::kInKernel : 0L),
                         .region = own.region},
                        record.time_ns,
                        *owner,
                        stream()};
  Sample& sample = pending.sample;
  accesses_.Find(recorded, frames_.back(), pending);
  if (image_.prefetches && pending.access && ++accesses_seen_[frames_.back()] == kFieldSamples) {
    modules_.PrefetchValues(frames_.back(), /*is_access=*/true);
  }
  pending.node = paths_.Add(frames_, recorded.path.complete, in_kernel);
  EndIntervals(own, pending);
  if (record.event < image_.events.size()) {
    sample.event = image_.events[record.event];
    memory_.Observe(recorded, pending);
    stores_.Observe(frames_, pending);
    const std::uint64_t implied = image_.launch.events[record.event].data_source;
    if (implied != 0 && events::LevelOf(sample.data_source) == events::Level::kUnknown) {
      sample.data_source = static_cast<std::int64_t>(implied);
    }
    if (batch_.samples.empty()) {
      batch_.samples.reserve(std::min<std::size_t>(image_.samples - samples_read_, kBatchSamples));
    }
    batch_.samples.push_back(pending);
  }
  if (++samples_read_ % kBatchSamples == 0) image_.on_full(TakeBatch());
  if (samples_read_ % kProgressSamples == 0) image_.on_progress(kProgressSamples);
}

Batch SampleReader::TakeBatch() {
  if (!std::ranges::is_sorted(batch_.samples, {}, &PendingSample::recorded_ns)) {
    std::ranges::stable_sort(batch_.samples, {}, &PendingSample::recorded_ns);
  }
  for (auto& [index, intervals] : batch_.intervals) {
    std::ranges::stable_sort(intervals, {}, &Interval::time_ns);
  }
  return std::exchange(batch_, {});
}

}  // namespace stallprof::profile
