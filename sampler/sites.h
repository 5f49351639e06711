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
struct Tally;

struct ReturnAddress {
  std::uint32_t offset;  // From the frame that Find was given.
  std::uint32_t low_bits;
};

struct Site {
  std::uint64_t hash;
  Site* next;
  const ReturnAddress* marks;  // Innermost first.
  Tally* last_tally;
  std::uint32_t id;
  std::uint16_t mark_count;
  recording::CallKind kind;
  const Origin* origin;  // Of a parallel region: where it is opened.

  // The index of the first mark from `first` on that the stack contradicts, or `mark_count`.
  std::size_t FirstMismatch(std::uintptr_t frame, std::size_t first) const {
    while (first < mark_count && WordAt(frame, first) == marks[first].low_bits) ++first;
    return first;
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

  // Null if the site is new and cannot be recorded now.
  [[gnu::always_inline]] Site* Find(ThreadState& state, std::uint64_t stack_high,
                                    const Query& query) {
    const std::uint64_t what = query.Key();
    const std::uint64_t depth = stack_high - query.frame;
    std::uint64_t hash = Mix(Mix(what, depth), reinterpret_cast<std::uint64_t>(query.caller));
    std::size_t mark = 0;
    while (Site* site = index_.Find(hash)) {
      mark = site->FirstMismatch(query.frame, mark);
      if (mark >= site->mark_count) return site;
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

  Site* Add(ThreadState& state, const Query& query, std::uint64_t hash);

  std::size_t marks_used_;
  bool limit_is_noted_;
  unwind::WalkWorkspace workspace_;
  HashIndex<Site, kCapacity> index_;
  std::array<ReturnAddress, std::size_t{96} * 1024> marks_;
};

}  // namespace stallprof::sampler
