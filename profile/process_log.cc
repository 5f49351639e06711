#include "profile/process_log.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace stallprof::profile {
namespace {

using recording::AllocationRecord;

float WeightOf(const AllocationRecord& record) {
  const double means = std::ldexp(static_cast<double>(record.bytes), -record.mean_log2);
  const double chance = record.mean_log2 == 0 || means == 0 ? 1 : -std::expm1(-means);
  return static_cast<float>(record.thinning / chance);
}

class LogReader : public ThreadFollower {
 public:
  explicit LogReader(ProcessLog& log) : log_(log), calls_(log.calls) {}

  void OnProcessStart(const recording::ProcessStartRecord& record) override {
    log_.start = record;
    Saw(record.time_ns);
  }

  void OnThreadStart(const recording::ThreadStartRecord& record) override {
    ThreadFollower::OnThreadStart(record);
    by_tid_[record.tid] = log_.threads.size();
    log_.threads.push_back({record, record.clocks, record.time_ns});
  }

  void OnThreadClock(const recording::ThreadClockRecord& record) override {
    Saw(record.time_ns);
    if (record.tid == 0) image_cpu_ns_ = record.clocks.total_ns;
    const auto known = by_tid_.find(record.tid);
    if (known == by_tid_.end()) return;
    LoggedThread& thread = log_.threads[known->second];
    if (record.clocks.total_ns >= thread.clocks.total_ns) thread.clocks = record.clocks;
    thread.last_seen_ns = std::max(thread.last_seen_ns, record.time_ns);
    thread.sampler_ns = std::max(thread.sampler_ns, record.sampler_ns);
    thread.estimated_ns = std::max(thread.estimated_ns, record.estimated_ns);
    thread.ended |= record.ended != 0;
    if (record.name[0] != '\0') {
      thread.name.assign(record.name.data(), strnlen(record.name.data(), record.name.size()));
    }
  }

  void OnPaused(const recording::PausedRecord& record) override {
    const auto known = by_tid_.find(record.tid);
    if (known == by_tid_.end()) return;
    recording::PausedRecord& paused = log_.threads[known->second].paused;
    if (record.wall_ns > paused.wall_ns) paused = record;
  }

  void OnModule(const recording::ModuleRecord& record, std::string_view path) override {
    log_.modules[record.id] = {record, std::string(path)};
  }

  void OnSample(const recording::DecodedSample& sample) override {
    ++log_.samples;
    Saw(sample.record.time_ns);
  }

  void OnAllocation(const AllocationRecord& record, const recording::CallPath& path) override {
    const auto [site, is_new] =
        sites_.try_emplace(std::vector(path.frames.begin(), path.frames.end()), log_.sites.size());
    if (is_new) log_.sites.push_back(site->first);
    const bool is_mapping = (record.flags & AllocationRecord::kAnonymousMapping) != 0;
    log_.heap_events.push_back({record.time_ns, record.address, record.bytes,
                                is_mapping ? HeapEvent::Kind::kMap : HeapEvent::Kind::kAllocate,
                                (record.flags & AllocationRecord::kInFreshRegion) != 0,
                                site->second, stream(), WeightOf(record)});
  }

  void OnRelease(const recording::ReleaseRecord& record) override {
    log_.heap_events.push_back(
        {record.time_ns, record.address, record.unmapped_bytes,
         record.unmapped_bytes == 0 ? HeapEvent::Kind::kFree : HeapEvent::Kind::kUnmap});
  }

  void OnFileMapping(const recording::FileMappingRecord& record, std::string_view path) override {
    log_.heap_events.push_back({record.time_ns, record.address, record.bytes,
                                HeapEvent::Kind::kMapFile, false,
                                static_cast<std::uint32_t>(log_.mapped_files.size())});
    log_.mapped_files.emplace_back(path);
  }

  void OnDataName(const recording::DataNameRecord& record, std::string_view name) override {
    const auto [known, is_new] = data_names_.try_emplace(std::string(name), log_.data_names.size());
    if (is_new) log_.data_names.push_back(known->first);
    log_.heap_events.push_back({record.time_ns, record.address, record.bytes,
                                name.empty() ? HeapEvent::Kind::kUnname : HeapEvent::Kind::kName,
                                false, known->second});
  }

  void OnRegion(const recording::RegionRecord& record, std::span<const std::uint64_t> readings,
                std::string_view name) override {
    log_.regions[record.id] = {record, {readings.begin(), readings.end()}, std::string(name)};
    Saw(record.open_since_ns);
  }

  void OnValue(const recording::ValueRecord& record, std::string_view /*name*/) override {
    ++log_.values;
    Saw(record.time_ns);
  }

  void OnLoss(const recording::LossRecord& record) override { log_.losses.push_back(record); }

  void OnProcessEnd(const recording::ProcessEndRecord& record) override {
    log_.end_noticed_ns = record.noticed_ns;
  }

  void OnSite(const recording::SiteRecord& record, const recording::CallPath& path) override {
    calls_.OnSite(record, path);
  }

  void OnOther(recording::RecordType type, std::string_view body) override {
    recording::QueueRecord queue{};
    if (type != queue.kType) return calls_.OnOther(type, body, thread());
    const auto known = recording::Take(body, queue) ? by_tid_.find(queue.tid) : by_tid_.end();
    if (known != by_tid_.end()) log_.threads[known->second].queued_ns = queue.waited_ns;
  }

  // A main thread that is in a call at the end was killed there, or is there still. It may have
  // had no sample for long, so the process was last seen when the launcher last wrote.
  void EndOpenCalls() {
    calls_.Finish(owners());
    for (const CallLog::OpenCall& open : log_.calls.open_calls) {
      const bool is_main = log_.start && log_.threads[open.thread].start.tid == log_.start->pid;
      if (is_main && image_cpu_ns_ == 0) Saw(log_.calls.clock.last_ns());
    }
    for (const CallLog::OpenCall& open : log_.calls.open_calls) {
      log_.threads[open.thread].last_seen_ns = log_.last_seen_ns;
    }
  }

  // A thread cannot read its clock after the kernel has taken it down, which is much of a short
  // one's time. So the threads that ended share what the image's clock has beyond theirs.
  void ShareOutEndings() {
    constexpr std::uint64_t kLongestEndingNs = 100'000;  // More is some thread that we never saw.
    std::uint64_t rest_ns = image_cpu_ns_;
    std::uint64_t ended = 0;
    for (const LoggedThread& thread : log_.threads) {
      rest_ns -= std::min(rest_ns, thread.clocks.total_ns - thread.start.clocks.total_ns);
      ended += thread.ended ? 1 : 0;
    }
    for (LoggedThread& thread : log_.threads) {
      if (thread.ended) thread.clocks.total_ns += std::min(rest_ns / ended, kLongestEndingNs);
    }
  }

 private:
  void Saw(std::uint64_t time_ns) { log_.last_seen_ns = std::max(log_.last_seen_ns, time_ns); }

  ProcessLog& log_;
  CallLogReader calls_;
  std::uint64_t image_cpu_ns_ = 0;
  absl::flat_hash_map<std::uint64_t, std::size_t> by_tid_;
  absl::flat_hash_map<std::vector<recording::Frame>, std::uint32_t> sites_;
  absl::flat_hash_map<std::string, std::uint32_t> data_names_;
};

}  // namespace

absl::StatusOr<ProcessLog> ReadProcessLog(const std::filesystem::path& path, std::size_t max_chunks,
                                          std::string* kept) {
  ProcessLog log{.chunks = max_chunks};
  LogReader reader(log);
  const absl::StatusOr<recording::FileEnd> end = recording::Decode(path, reader, log.chunks, kept);
  if (!end.ok()) return end.status();
  log.file_end = *end;
  reader.ShareOutEndings();
  reader.EndOpenCalls();
  return log;
}

}  // namespace stallprof::profile
