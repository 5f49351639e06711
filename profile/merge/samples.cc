#include "profile/merge/samples.h"

#include <limits>
#include <map>

#include "profile/schema.h"

namespace stallprof::profile {
namespace {

// Divides many small numbers so that those of one key still add up.
class Carries {
 public:
  explicit Carries(std::int64_t divisor) : divisor_(divisor) {}

  void Divide(std::array<std::int64_t, 3> key, std::int64_t& value) {
    if (divisor_ == 1) return;
    std::int64_t& rest = rests_.try_emplace(key, divisor_ / 2).first->second;
    value += rest;
    rest = value % divisor_;
    value /= divisor_;
  }

 private:
  std::int64_t divisor_;
  absl::flat_hash_map<std::array<std::int64_t, 3>, std::int64_t> rests_;
};

void Renumber(const std::vector<Id>& map, std::int64_t& id) {
  if (id >= 0) id = map[id];
}

class SampleMerger {
 public:
  explicit SampleMerger(std::int64_t divisor)
      : divisor_(divisor), weights_(divisor), counts_(divisor) {}

  void Add(const IdMaps& maps, Id thread, Sample sample) {
    if (maps.events[sample.event] == kNoId) return;
    Renumber(maps.events, sample.event);
    Renumber(maps.paths, sample.path);
    Renumber(maps.buckets, sample.bucket);
    Renumber(maps.regions, sample.region);
    Renumber(maps.fields, sample.field);
    weights_.Divide({sample.event, sample.path, sample.bucket}, sample.weight);
    samples_[maps.threads[thread]].push_back(sample);
  }

  void Add(const IdMaps& maps, Id thread, Interval interval) {
    if (maps.counters[interval.first_counter] == kNoId) return;
    Renumber(maps.counters, interval.first_counter);
    Renumber(maps.paths, interval.path);
    Renumber(maps.paths, interval.previous_path);
    Renumber(maps.regions, interval.region);
    Divide(interval.enabled_ns, divisor_);
    Divide(interval.running_ns, divisor_);
    for (std::int64_t i = 0; std::int64_t & count : interval.counts) {
      if (count != 0) counts_.Divide({interval.first_counter, i, interval.path}, count);
      ++i;
    }
    intervals_[maps.threads[thread]].push_back(interval);
  }

  void Flush(ProfileWriter& writer) {
    PackedSamples packed;
    const auto pack = [&packed]<typename Row>(std::map<Id, std::vector<Row>>& by_thread) {
      for (auto& [thread, rows] : by_thread) {
        std::ranges::stable_sort(rows, {}, &Row::time_ns);
        packed.Add(thread, std::span<const Row>(rows));
      }
      by_thread.clear();
    };
    pack(samples_);
    pack(intervals_);
    writer.Add(packed);
  }

 private:
  std::int64_t divisor_;
  Carries weights_;
  Carries counts_;
  std::map<Id, std::vector<Sample>> samples_;
  std::map<Id, std::vector<Interval>> intervals_;
};

std::vector<std::int64_t> SamplesByMergedThread(std::span<const MergedPart> parts) {
  std::vector<std::int64_t> sums(parts[0].maps.threads.size());
  for (const MergedPart& part : parts) {
    Statement select(part.profile.database(),
                     std::string("SELECT thread_id, samples FROM ") + kSampleBlocksTable.name);
    for (std::int64_t thread = 0, samples = 0; select.Next(thread, samples);) {
      if (IsIn(thread, part.maps.threads)) sums[part.maps.threads[thread]] += samples;
    }
  }
  return sums;
}

}  // namespace

// A thread's samples are stored in order of time, so all runs' are held at once, for a few threads.
absl::Status MergeSamples(std::span<const MergedPart> parts, std::int64_t divisor,
                          ProfileWriter& writer) {
  constexpr std::int64_t kSamplesAtOnce = 1'000'000;
  const std::vector<std::int64_t> samples = SamplesByMergedThread(parts);
  SampleMerger merger(divisor);
  absl::Status status;
  for (Id first = 0, end = 0; first < samples.size() && status.ok(); first = end) {
    for (std::int64_t held = 0; end < samples.size() && held < kSamplesAtOnce;) {
      held += samples[end++];
    }
    for (const MergedPart& part : parts) {
      using Limits = std::numeric_limits<std::int64_t>;
      Profile::Window window{{}, Limits::min(), Limits::max()};
      for (const Id id : part.maps.threads) window.threads.push_back(id >= first && id < end);
      const auto add = [&](Id thread, const auto& row) { merger.Add(part.maps, thread, row); };
      status.Update(part.profile.ForEachSample(window, add));
      status.Update(part.profile.ForEachInterval(window, add));
    }
    merger.Flush(writer);
  }
  return status;
}

}  // namespace stallprof::profile
