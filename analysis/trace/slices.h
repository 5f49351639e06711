// A run as nested slices of time, for the exports that draw one. Each thread has two lanes: its
// traced calls, and its samples.
#pragma once

#include <absl/container/inlined_vector.h>

#include "analysis/selection.h"
#include "analysis/trace/clocks.h"
#include "recording/call_records.h"

namespace stallprof::analysis {

struct Lane {
  profile::Id thread = 0;
  bool is_samples = false;
};

// A traced call, or a function for as long as samples in a row had it on their call paths.
struct Slice {
  profile::Id site = profile::kNoId;
  profile::Id function = profile::kNoId;
  std::int64_t events = 0;  // What a sample that takes no time stands for, in its last function.
  absl::InlinedVector<recording::Link, 1> links;
  // The messages that it started, by their number from 1, and negated those that it received.
  std::vector<std::int64_t> messages;
};

// A lane comes whole, with its slices nested and in order of time. No time is negative.
class SliceListener {
 public:
  virtual ~SliceListener() = default;

  virtual void OnLane(Lane lane) = 0;
  virtual void OnEnter(std::int64_t time_ns, const Slice& slice) = 0;
  virtual void OnLeave(std::int64_t time_ns, const Slice& slice) = 0;
};

// A sample of time lasts as long as it weighs, so each function's slices add up to its total.
// Damage is left in the selection's status.
void PlaySlices(const Selection& selection, const profile::CallLists& lists, const Clocks& clocks,
                SliceListener& listener);

}  // namespace stallprof::analysis
