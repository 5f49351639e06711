// One thread's regions: a tree of names, whose totals are kept on a board (see RingControl).
//
// Begin and End are called by that thread, perhaps from a signal handler of the program's. The
// sampler's handler calls only what is marked for it.
#pragma once

#include <array>
#include <bitset>
#include <cstdint>
#include <span>
#include <string_view>

#include "recording/ring.h"
#include "recording/segment.h"
#include "sampler/calls.h"
#include "sampler/region_counters.h"

namespace stallprof::sampler {

struct ThreadState;

// Of the C API: up to a zero, `length` bytes or STALLPROF_LONGEST_NAME.
std::string_view NameOf(const char* text, std::size_t length);

class Regions {
 public:
  static constexpr std::size_t kMaxRegions = 4096;  // Names under different parents count apart.
  static constexpr std::size_t kMaxDepth = 128;

  // Null if the thread has none and there is no memory for them.
  static Regions* Of(ThreadState& state);

  // A name ends after `length` bytes or at a zero.
  void Begin(const char* name, std::size_t length);
  void End(const char* name, std::size_t length);

  // When the thread ends: ends what is open, and starts an empty tree for the next thread.
  void Finish();
  // In the child of a fork, which must not write to its parent's board.
  void Forget();
  // Then its thread enters the regions that its parent's was in.
  void Inherit(const Regions& parent);

  // For the handler: the innermost region that has been open since before `time_ns`, or else 0.
  std::uint32_t OpenSince(std::uint64_t time_ns) const {
    std::size_t depth = depth_;
    while (depth > 0 && visits_[depth - 1].began_ns > time_ns) --depth;
    return depth == 0 ? 0 : nodes_[visits_[depth - 1].node].id;
  }
  // For the handler: the counters, if they are being read and no hook is at them.
  RegionCounters* IdleCounters() { return depth_ != 0 && holder_ == 0 ? &counters_ : nullptr; }

 private:
  // The board is in reach of wild pointers, so nothing on it steers the code.
  struct Node {
    recording::RegionRecord* totals;
    std::string_view name;
    std::uint32_t id;
    std::uint16_t parent;
  };

  struct Visit {
    std::uint16_t node;
    bool is_counted;  // It did not begin in a pause.
    bool is_traced;
    std::uint64_t began_ns;
    std::uint64_t began_cpu_ns;
  };

  class Entry;

  std::uint16_t FindChild(std::string_view name);
  std::uint16_t RecallChild(const char* name, std::size_t length);
  void EndByName(std::string_view name, std::uint64_t now_ns);
  recording::RegionRecord* AddToBoard(const Node& node);
  std::uint64_t CpuAt(std::uint64_t now_ns);
  void EndDownTo(std::size_t depth, std::uint64_t now_ns);
  void NoteLimit();

  ThreadState* state_;
  volatile std::uintptr_t holder_;  // The address of the Entry that is at work, or 0.
  volatile std::size_t depth_;
  std::size_t skipped_depth_;        // Open regions beyond the limits.
  std::bitset<1024> skipped_names_;  // By their hashes.
  bool limit_is_noted_;
  std::uint64_t cpu_ns_;
  std::uint64_t cpu_read_at_ns_;

  std::uint32_t board_serial_;  // The image that claimed the board.
  recording::RingControl* board_;
  std::byte* board_data_;
  std::size_t board_bytes_;

  RegionCounters counters_;
  std::size_t node_count_;  // Node 0 is the root, and is not used.
  std::size_t name_bytes_;
  std::array<Visit, kMaxDepth> visits_;
  std::array<std::uint16_t, 256> by_address_;  // Guesses, by where the program keeps a name.
  std::array<std::uint16_t, 2 * kMaxRegions> by_hash_;
  std::array<Node, kMaxRegions + 1> nodes_;
  std::array<CallState, kMaxDepth> traced_visits_;
  std::array<Readings, kMaxDepth> began_with_;
  std::array<char, kMaxRegions * 256> names_;
};

}  // namespace stallprof::sampler
