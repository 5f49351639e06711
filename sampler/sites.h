// Tells which call path a hook was reached by, in a few nanoseconds and without a walk.
//
// The first walk of a path notes where on the stack each return address lay. A later call at the
// same depth has the same path if those words are the same. Where one differs, its place and value
// are the key of the next path to try. One for each thread state; valid when all zero.
#pragma once

#include <array>
#include <cstdint>

#include "recording/call_records.h"
#include "sampler/hash_index.h"
#include "sampler/openmp/grafting.h"
#include "unwind/walker.h"

namespace stallprof::sampler {

struct ThreadState;

struct ReturnAddress {
  std::uint32_t offset;  // From the frame that Find was given.
  std::uint32_t low_bits;
};

struct Site {
  std::uint64_t hash;
  Site* next;
  const ReturnAddress* marks;                           // Innermost first.
  std::array<recording::TallyRecord*, 2> last_tallies;  // The second is of incoming transfers.
  std::uint32_t id;
  std::uint16_t mark_count;
  recording::CallKind kind;
  const Origin* origin;  // Of a parallel region: where it is opened.
  // What it was looked up by.
  std::uint64_t key;
  std::uint64_t depth;
  const void* caller;
  std::size_t hook_marks;  // Up to and with that of `caller`.

  // The index of the first mark from `first` on that the stack contradicts, or `mark_count`.
  std::size_t FirstMismatch(std::uintptr_t frame, std::size_t first) const {
    while (first < mark_count && WordAt(frame, first) == marks[first].low_bits) ++first;
    return first;
  }
  // The same question, of the marks that `caller` leaves open, and without a branch for each.
  bool HasCallersAt(std::uintptr_t frame) const {
    std::uint32_t differences = 0;
    for (std::size_t mark = hook_marks; mark < mark_count; ++mark) {
      differences |= WordAt(frame, mark) ^ marks[mark].low_bits;
    }
    return differences == 0;
  }
  std::uint32_t WordAt(std::uintptr_t frame, std::size_t mark) const {
    return *reinterpret_cast<const volatile std::uint32_t*>(frame + marks[mark].offset);
  }
};

class Sites {
 public:
  struct Query {
    const recording::Operation& operation;
    bool is_nested;
    std::uintptr_t frame;  // The hook's stack pointer.
    const void* caller;
    const Origin* origin = nullptr;  // What the path lies under, beyond the thread's own stack.
    bool adds_caller = false;        // `caller` is not on the stack, and is to end the path.

    std::uint64_t Key() const {
      return reinterpret_cast<std::uint64_t>(&operation) + is_nested +
             (reinterpret_cast<std::uint64_t>(origin) << 20);
    }
  };

  // The last site that Find gave for this caller, if it is right again. It changes nothing.
  [[gnu::always_inline]] Site* FindRecent(std::uint64_t stack_high, const Query& query) const {
    Site* site = recent_[RecentIndex(query)];
    const bool is_same = site != nullptr && site->caller == query.caller &&
                         site->depth == stack_high - query.frame && site->key == query.Key() &&
                         site->HasCallersAt(query.frame);
    return is_same ? site : nullptr;
  }

  // Null if the site is new and cannot be recorded now.
  [[gnu::always_inline]] Site* Find(ThreadState& state, std::uint64_t stack_high,
                                    const Query& query) {
    const std::uint64_t what = query.Key();
    const std::uint64_t depth = stack_high - query.frame;
    std::uint64_t hash = Mix(Mix(what, reinterpret_cast<std::uint64_t>(query.caller)), depth);
    std::size_t mark = 0;
    while (Site* site = index_.Find(hash)) {
      mark = site->FirstMismatch(query.frame, mark);
      if (mark >= site->mark_count) return recent_[RecentIndex(query)] = site;
      hash = Mix(hash + mark, site->WordAt(query.frame, mark));
    }
    return Add(state, query, hash);
  }

  // For a stack that is not the thread's own, whose frames may lie anywhere: by the caller alone,
  // right under the origin. With an origin, the caller may be null.
  Site* FindByCaller(ThreadState& state, const Query& query);

  void Clear();

 private:
  // Past the first limit sites are told apart by their caller, and past the second not at all.
  static constexpr std::size_t kMostWithPaths = 3072;
  static constexpr std::size_t kMostWithCallers = 3584;
  static constexpr std::size_t kCapacity = 4096;
  static constexpr std::size_t kMostMarks = 128;  // Paths that differ only further out are one.

  class Marker;

  static constexpr std::size_t kRecentSites = 64;

  static std::size_t RecentIndex(const Query& query) {
    return ((reinterpret_cast<std::uintptr_t>(query.caller) >> 2) + (query.frame >> 4)) %
           kRecentSites;
  }

  Site* Add(ThreadState& state, const Query& query, std::uint64_t hash);

  std::array<Site*, kRecentSites> recent_;
  std::size_t marks_used_;
  bool limit_is_noted_;
  unwind::WalkWorkspace workspace_;
  HashIndex<Site, kCapacity> index_;
  std::array<ReturnAddress, std::size_t{96} * 1024> marks_;
};

}  // namespace stallprof::sampler
