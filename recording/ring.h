// A queue of records in shared memory, with one writer (a sampled thread) and one reader (the
// launcher). The program can overwrite any of it, so neither side trusts what it reads there to
// keep it in bounds.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string_view>

#include "recording/records.h"

namespace stallprof::recording {

struct alignas(64) RingControl {
  std::atomic<std::uint64_t> owner;  // See MakeRingOwner; 0 while the ring is free.
  std::atomic<std::uint64_t> head;   // Bytes written so far.
  std::atomic<std::uint64_t> tail;   // Bytes read so far.
  std::atomic<std::uint64_t> lost_samples;
  std::atomic<std::uint64_t> lost_heap_records;
  std::atomic<std::uint64_t> lost_annotations;
  // Not 0 if the memory is no queue but a board: this many bytes of records that their thread
  // updates in place, and that the launcher copies whenever they have changed. Totals on a board
  // cost no room as they grow, and are exact even when the program is killed.
  std::atomic<std::uint64_t> board_bytes;
  // Not 0 if that board is of slots, kSlotBytes each, which many threads claim and fill in any
  // order.
  std::atomic<std::uint64_t> has_slots;
};

// `pid` is 0 for a process in another PID namespace, which the launcher cannot watch.
constexpr std::uint64_t MakeRingOwner(std::uint32_t serial, std::uint32_t pid) {
  return (std::uint64_t{serial} << 32) | pid;
}

// Copies between a circular buffer, whose size is a power of two, and plain memory.
inline void CopyFromCircle(void* to, const std::byte* circle, std::size_t circle_bytes,
                           std::uint64_t position, std::size_t bytes) {
  const std::size_t offset = position & (circle_bytes - 1);
  const std::size_t first = bytes < circle_bytes - offset ? bytes : circle_bytes - offset;
  std::memcpy(to, circle + offset, first);
  std::memcpy(static_cast<std::byte*>(to) + first, circle, bytes - first);
}

// Not re-entrant: the sampler keeps its handler out while a hook writes.
class RingWriter {
 public:
  // The eighths of the ring that a record may fill. The last is kept for those without which the
  // others would be misread, and the one before from those that the program can send in floods.
  enum class Priority { kBulk = 6, kOrdinary = 7, kEssential = 8 };

  RingWriter() = default;
  RingWriter(RingControl* control, std::byte* data, std::size_t bytes)
      : control_(control), data_(data), bytes_(bytes) {}

  // Starts a record whose body is to be appended. False if there is no room.
  bool Begin(RecordType type, std::size_t body_bytes, Priority priority) {
    const std::size_t bytes = sizeof(RecordHeader) + body_bytes;
    const std::size_t limit = bytes_ / 8 * static_cast<std::size_t>(priority);
    const std::uint64_t used = head_ - control_->tail.load(std::memory_order_acquire);
    if (used > limit || bytes > limit - used) return false;
    const RecordHeader header{type, static_cast<std::uint32_t>(bytes)};
    Append(&header, sizeof header);
    return true;
  }

  // With `tail_bytes` more to be appended.
  template <typename Record>
  bool Begin(const Record& record, std::size_t tail_bytes, Priority priority) {
    if (!Begin(Record::kType, sizeof record + tail_bytes, priority)) return false;
    Append(&record, sizeof record);
    return true;
  }

  // `bytes` is a multiple of 8.
  void Append(const void* words, std::size_t bytes) {
    for (std::size_t at = 0; at < bytes; at += 8, head_ += 8) {
      std::memcpy(next(), static_cast<const std::byte*>(words) + at, 8);
    }
  }

  // Shows the record to the reader. True if the ring is now half full.
  bool Commit() {
    control_->head.store(head_, std::memory_order_release);
    return head_ - control_->tail.load(std::memory_order_relaxed) >= bytes_ / 2;
  }

  bool IsCrowded() const {
    return head_ - control_->tail.load(std::memory_order_relaxed) > bytes_ / 8 * 5;
  }

  void DropUncommitted() { head_ = control_->head.load(std::memory_order_relaxed); }

  RingControl& control() const { return *control_; }
  std::byte* data() const { return data_; }
  std::byte* next() const { return data_ + (head_ & (bytes_ - 1)); }

 private:
  RingControl* control_ = nullptr;
  std::byte* data_ = nullptr;
  std::size_t bytes_ = 0;
  std::uint64_t head_ = 0;
};

class RingReader {
 public:
  RingReader(RingControl* control, const std::byte* data, std::size_t bytes)
      : control_(control), data_(data), bytes_(bytes) {}

  // The bytes waiting to be taken, or nothing if the ring's head makes no sense.
  std::optional<std::size_t> Waiting() const {
    const std::uint64_t waiting = control_->head.load(std::memory_order_acquire) - tail_;
    if (waiting > bytes_ || waiting % 8 != 0) return std::nullopt;
    return waiting;
  }

  // Empty unless this is a board, and nothing if its size makes no sense.
  std::optional<std::string_view> Board() const {
    const std::uint64_t bytes = control_->board_bytes.load(std::memory_order_acquire);
    if (bytes > bytes_) return std::nullopt;
    return std::string_view(reinterpret_cast<const char*>(data_), bytes);
  }

  void Take(void* to, std::size_t bytes) {
    CopyFromCircle(to, data_, bytes_, tail_, bytes);
    tail_ += bytes;
    control_->tail.store(tail_, std::memory_order_release);
  }

 private:
  RingControl* control_;
  const std::byte* data_;
  std::size_t bytes_;
  std::uint64_t tail_ = 0;
};

}  // namespace stallprof::recording
