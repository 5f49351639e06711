// Reads a profile's trace as it was recorded, holding one block of each thread that is being read.
// analysis::Replay merges the threads by time, on aligned clocks.
#pragma once

#include <absl/container/inlined_vector.h>

#include <optional>
#include <vector>

#include "profile/call_rows.h"
#include "profile/profile.h"
#include "recording/call_records.h"

namespace stallprof::profile {

// The difference of any two times of a trace fits in 64 bits.
constexpr std::int64_t kLatestTraceNs = 2'000'000'000'000'000'000;

// Its ids, kinds and times have been checked. A link's peer may be any number.
struct TracedCall {
  Id thread = 0;
  Id site = 0;
  std::int64_t begin_ns = 0;
  std::int64_t end_ns = 0;
  std::uint32_t flags = 0;  // TraceFlags.
  absl::InlinedVector<recording::Link, 1> links;
};

class TraceReader {
 public:
  TraceReader(const Profile& profile, const CallLists& lists);

  // Those that have events.
  const std::vector<Id>& threads() const { return threads_; }

  // A thread's calls come in the order in which they ended. False after the last, and from the
  // first damage on.
  bool Next(Id thread, TracedCall& call);

  absl::Status status() const;

 private:
  struct Cursor {
    std::int64_t block = -1;
    std::vector<TraceEvent> events;
    std::size_t next = 0;
  };

  const TraceEvent* Peek(Id thread, Cursor& cursor);
  bool IsSound(const TraceEvent& event) const;

  const Profile& profile_;
  const CallLists& lists_;
  std::optional<Statement> next_block_;
  std::vector<Id> threads_;
  std::vector<Cursor> cursors_;  // By thread.
  bool is_damaged_ = false;
};

}  // namespace stallprof::profile
