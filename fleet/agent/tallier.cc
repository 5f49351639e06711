#include "fleet/agent/tallier.h"

#include "collect/clocks.h"

namespace stallprof::fleet {
namespace {

constexpr std::uint64_t kLongestWaitNs = 10'000'000'000;

std::size_t HeldBytes(const KernelRecord& record) {
  const auto* sample = std::get_if<KernelRecord::Sample>(&record.what);
  return 500 + (sample == nullptr ? 0 : 8 * sample->snapshot.stack.size());
}

}  // namespace

void Tallier::Add(KernelRecord record, std::int64_t weight_us) {
  const std::uint64_t time_ns = record.time_ns;
  if (const auto* fork = std::get_if<KernelRecord::Fork>(&record.what)) {
    processes_.OnFork(fork->parent, record.pid, time_ns);
  } else if (const auto* exec = std::get_if<KernelRecord::Exec>(&record.what)) {
    processes_.OnExec(record.pid, exec->name, time_ns);
  } else if (auto* mapping = std::get_if<KernelRecord::Mapping>(&record.what)) {
    processes_.OnMapping(record.pid, mapping->range, mapping->file_offset, std::move(mapping->file),
                         time_ns);
  } else if (std::holds_alternative<KernelRecord::Exit>(record.what)) {
    processes_.OnExit(record.pid, time_ns);
  } else if (const auto* loss = std::get_if<KernelRecord::Loss>(&record.what)) {
    figures_.lost_records += loss->records;
    processes_.OnLostRecords();
  } else {
    const auto* counts = std::get_if<KernelRecord::Counts>(&record.what);
    std::shared_ptr<Image> previous =
        counts == nullptr ? nullptr : processes_.Find(counts->previous_pid, time_ns);
    std::shared_ptr<Image> image = processes_.Find(record.pid, time_ns);
    waiting_bytes_ += HeldBytes(record);
    waiting_.push_back({std::move(record), weight_us, std::move(image), std::move(previous)});
  }
}

bool Tallier::TryToTally(Waiting& waiting, BatchBuilder& batch, std::uint64_t now_ns, bool must) {
  const Image& image = *waiting.image;
  if (!processes_.Settle(waiting.image, now_ns) && !must) return false;
  if (!processes_.IsWanted(image)) return true;
  const std::int64_t time =
      (static_cast<std::int64_t>(waiting.record.time_ns) + unix_offset_ns_) / 1'000'000'000;
  if (const auto* counts = std::get_if<KernelRecord::Counts>(&waiting.record.what)) {
    // Counts that began in another job on the same CPU would mix the two.
    const std::shared_ptr<const Owner>& before = waiting.previous->owner;
    if (before != nullptr && image.owner != nullptr && before->job.id == image.owner->job.id) {
      batch.AddCounts(time, image.ToAccount(),
                      counters_.Evaluate(counts->group, counts->values, waiting.weight_us));
    }
    return true;
  }
  const auto is_pending = [&] {
    const unsigned uid = image.owner == nullptr ? ~0U : image.owner->uid;
    return !must && waiting.file != nullptr &&
           !files_.Settle(waiting.file, image.pids, uid, now_ns);
  };
  if (is_pending()) return false;
  const auto& sample = std::get<KernelRecord::Sample>(waiting.record.what);
  const std::span<const Frame> frames = namer_->Name(image, sample.snapshot);
  waiting.file = namer_->wanted();
  if (is_pending()) return false;
  Account account = image.ToAccount();
  if (sample.snapshot.registers.empty() && image.code->empty()) account.binary = kKernelFrame;
  batch.AddSample(time, account, sample.thread, frames, waiting.weight_us);
  ++figures_.samples;
  figures_.truncated += frames.front().function == kTruncatedFrame ? 1 : 0;
  return true;
}

void Tallier::Settle(BatchBuilder& batch, bool is_last) {
  const std::uint64_t now_ns = collect::MonotonicNow();
  unix_offset_ns_ =
      std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count() -
      static_cast<std::int64_t>(now_ns);
  waiting_.remove_if([&](Waiting& waiting) {
    const bool must =
        is_last || waiting_bytes_ > most_bytes_ || waiting.record.time_ns + kLongestWaitNs < now_ns;
    const bool is_done = TryToTally(waiting, batch, now_ns, must);
    if (is_done) waiting_bytes_ -= HeldBytes(waiting.record);
    return is_done;
  });
}

}  // namespace stallprof::fleet
