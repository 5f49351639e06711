#include "collect/drainer.h"

#include <fmt/format.h>
#include <malloc.h>

#include <algorithm>
#include <cstring>
#include <set>
#include <utility>

#include "collect/load.h"

namespace stallprof::collect {
namespace {

using recording::LossRecord;
using recording::RecordType;

bool CanComeFromRing(RecordType type) {
  return (type >= RecordType::kProcessStart && type <= RecordType::kLoss) ||
         (type >= RecordType::kCounts && type <= RecordType::kValue) ||
         type == RecordType::kPaused || type == RecordType::kThreadStorage ||
         (type >= RecordType::kSite && type <= RecordType::kTraceCost);
}

// Appends the records of `board` that differ from those `seen` last time. False if it is damaged.
bool AppendChanges(std::string_view board, std::string& seen, std::string& chunk) {
  if (board == seen) return true;
  const std::string before = std::exchange(seen, std::string(board));
  bool sound = true;
  const bool framed = recording::ForEachRecord(seen, [&](RecordType type, std::string_view body) {
    sound = sound && type == RecordType::kRegion;
    const std::size_t at = body.data() - seen.data();
    if (at > before.size() || before.compare(at, body.size(), body) != 0) {
      recording::AppendRecord(chunk, type, body);
    }
  });
  return sound && framed;
}

// The same for a board of slots, of which only those with the image's serial are in use.
bool AppendChangedSlots(std::string_view board, std::uint32_t serial, std::string& seen,
                        std::string& chunk) {
  using recording::kSlotBytes;
  seen.resize(board.size());
  for (std::size_t at = 0; at + kSlotBytes <= board.size(); at += kSlotBytes) {
    std::uint32_t owner = 0;
    std::memcpy(&owner, &board[at + sizeof(recording::RecordHeader)], sizeof owner);
    std::atomic_thread_fence(std::memory_order_acquire);
    if (owner != serial || seen.compare(at, kSlotBytes, board, at, kSlotBytes) == 0) continue;
    std::memcpy(&seen[at], &board[at], kSlotBytes);
    recording::RecordHeader header{};
    std::memcpy(&header, &seen[at], sizeof header);
    if (header.bytes == kSlotBytes &&
        (header.type == RecordType::kTally || header.type == RecordType::kOpenCall)) {
      chunk.append(seen, at, kSlotBytes);
    }
  }
  return board.size() % kSlotBytes == 0;
}

}  // namespace

Drainer::Drainer(const SharedSegment& segment, std::filesystem::path launch_path,
                 const recording::ClockRecord& start)
    : segment_(segment),
      start_(start),
      launch_path_(std::move(launch_path)),
      ring_is_known_(segment.config().ring_count) {
  // Each chunk needs the same few buffers, which would otherwise be faulted in afresh.
  constexpr int kKeptBytes = 16 << 20;
  mallopt(M_MMAP_THRESHOLD, kKeptBytes);
  mallopt(M_TRIM_THRESHOLD, kKeptBytes);
}

void Drainer::FindNewRings() {
  const std::size_t count =
      std::min<std::size_t>(segment_.header().rings_in_use, ring_is_known_.size());
  for (std::size_t index = 0; index < count; ++index) {
    const std::uint64_t owner = segment_.header().rings[index].owner;
    if (owner == 0 || ring_is_known_[index]) continue;
    ring_is_known_[index] = true;
    Image& image = images_[static_cast<std::uint32_t>(owner >> 32)];
    image.pid = static_cast<std::uint32_t>(owner);
    image.rings.push_back({index, segment_.Reader(index)});
  }
}

void Drainer::MarkEndedImages() {
  FindNewRings();
  std::set<std::uint32_t> later_pids;
  for (auto entry = images_.rbegin(); entry != images_.rend(); ++entry) {
    Image& image = entry->second;
    if (image.pid == 0) continue;
    const bool replaced = !later_pids.insert(image.pid).second;  // By an exec.
    const std::optional<std::uint64_t> start =
        replaced ? std::nullopt : recording::ProcessStartTicks(static_cast<int>(image.pid));
    if (!image.start_ticks) image.start_ticks = start;
    image.ended = !start || (*start != 0 && *image.start_ticks != 0 && start != image.start_ticks);
  }
  FindNewRings();  // Those that an image claimed just before it ended.
}

void Drainer::DrainRing(std::uint32_t serial, Ring& ring, bool with_board, std::string& chunk) {
  if (ring.damaged) return;
  const std::optional<std::size_t> waiting = ring.reader.Waiting();
  const std::size_t before = chunk.size();
  const std::optional<std::string_view> board = ring.reader.Board();
  recording::RingControl& control = segment_.header().rings[ring.index];
  bool sound = waiting && board;
  if (sound && with_board) {
    sound = control.has_slots != 0 ? AppendChangedSlots(*board, serial, ring.board, chunk)
                                   : AppendChanges(*board, ring.board, chunk);
  }
  if (waiting > 0) {
    recording::AppendRecord(chunk, recording::StreamRecord{ring.index});
    const std::size_t start = chunk.size();
    chunk.resize(start + *waiting);
    ring.reader.Take(&chunk[start], *waiting);
    const bool framed = recording::ForEachRecord(
        std::string_view(chunk).substr(start),
        [&](RecordType type, std::string_view) { sound = sound && CanComeFromRing(type); });
    sound = sound && framed;
  }
  if (!sound) {
    ring.damaged = true;
    chunk.resize(before);
    return recording::AppendRecord(chunk, LossRecord{LossRecord::kRingDamaged, 0, 1});
  }
  for (const auto& [counter, cause] : {std::pair(&control.lost_samples, LossRecord::kSamples),
                                       {&control.lost_heap_records, LossRecord::kHeapRecords},
                                       {&control.lost_annotations, LossRecord::kAnnotations}}) {
    if (const std::uint64_t lost = counter->exchange(0)) {
      recording::AppendRecord(chunk, LossRecord{cause, 0, lost});
    }
  }
}

// After one failure a file takes no more, since call paths depend on the records before them.
void Drainer::Write(std::uint32_t serial, Image& image) {
  std::string chunk = std::exchange(image.chunk, {});
  if (chunk.empty()) return;
  if (!image.file) recording::AppendRecord(chunk, start_);
  recording::AppendRecord(chunk, ReadBothClocks(segment_.config().has_cpu_ticks));
  absl::Status status;
  if (!image.write_failed && !image.file) {
    absl::StatusOr<recording::FileWriter> file =
        recording::FileWriter::Create(recording::ProcessPath(launch_path_, serial));
    status = file.status();
    if (file.ok()) image.file = *std::move(file);
  }
  if (!image.write_failed && image.file) status = image.file->Append(chunk);
  if (!status.ok()) {
    image.write_failed = true;
    if (write_error_.empty()) write_error_ = std::string(status.message());
  }
  if (image.write_failed) {
    recording::ForEachRecord(chunk, [this](RecordType type, std::string_view) {
      unwritten_samples_ += type == RecordType::kSample ? 1 : 0;
    });
  }
}

void Drainer::DrainImages(bool may_keep) {
  constexpr std::size_t kChunkBytes = std::size_t{1} << 20;
  for (auto& [serial, image] : images_) {
    for (Ring& ring : image.rings) {
      DrainRing(serial, ring, image.ended || !may_keep, image.chunk);
      if (image.chunk.size() > kChunkBytes) Write(serial, image);
    }
    if (!may_keep && image.pid != 0) image.queues.Record(image.pid, image.ended, image.chunk);
    if (!may_keep && !image.ended && segment_.config().trace_limit_bytes != 0) {
      if (const auto load = ReadLoad(image.pid)) recording::AppendRecord(image.chunk, *load);
    }
    if (image.ended) {
      recording::AppendRecord(image.chunk, recording::ProcessEndRecord{MonotonicNow()});
    }
    if (image.ended || !may_keep) Write(serial, image);
    if (!image.ended) continue;
    for (const Ring& ring : image.rings) {
      recording::RingControl& control = segment_.header().rings[ring.index];
      control.head = control.tail = control.board_bytes = control.has_slots = 0;
      control.owner = 0;
      ring_is_known_[ring.index] = false;
    }
  }
  std::erase_if(images_, [](const auto& entry) { return entry.second.ended; });
}

void Drainer::Drain() {
  MarkEndedImages();
  DrainImages(/*may_keep=*/false);
}

void Drainer::MakeRoom() {
  MarkEndedImages();
  DrainImages(/*may_keep=*/true);
}

bool Drainer::ProcessesRemain() const {
  return segment_.OthersAreAttached() ||
         std::ranges::any_of(images_, [](const auto& entry) { return entry.second.pid != 0; });
}

bool Drainer::ImageIsExpected() const {
  constexpr std::uint64_t kLongestExecNs = 2'000'000'000;
  const std::uint64_t exec_ns = segment_.header().last_exec_ns;
  return exec_ns > segment_.header().last_arrival_ns && MonotonicNow() - exec_ns < kLongestExecNs;
}

void Drainer::EndAll() {
  FindNewRings();
  for (auto& [serial, image] : images_) image.ended = true;
  DrainImages(/*may_keep=*/false);
}

void Drainer::Describe(recording::Outcome& outcome) const {
  outcome.unwritten_samples = unwritten_samples_;
  if (!write_error_.empty()) {
    outcome.notes.push_back(
        fmt::format("The recording stopped early, and {} samples are missing ({}). Free some "
                    "space, or choose another place with -o.",
                    unwritten_samples_, write_error_));
  }
  if (const std::uint32_t threads = segment_.header().threads_without_ring) {
    outcome.notes.push_back(
        fmt::format("{} threads were not sampled: there was room for {} at a time.", threads,
                    segment_.config().ring_count));
  }
}

}  // namespace stallprof::collect
