// What each thread did when: exactly for the recent past, and more coarsely with age, so that its
// size grows only with the logarithm of the trace's length.
#pragma once

#include <absl/container/inlined_vector.h>

#include <vector>

#include "analysis/selection.h"
#include "analysis/trace/clocks.h"
#include "analysis/waits/pattern.h"

namespace stallprof::analysis {

// A part of some time. With neither a site nor a path, the thread was in its own code; the parts
// with a path are the samples of that code, and add nothing to the time.
struct Activity {
  Party party;
  profile::Id path = profile::kNoId;
  double ns = 0;

  bool is_sample() const { return path != profile::kNoId; }
};

using Activities = absl::InlinedVector<Activity, 1>;

class History {
 public:
  History(const Selection& selection, const Clocks& clocks);

  // In order of time within a thread.
  void AddCall(const Call& call);
  // Puts what the late thread did in the place of a wait. Too long afterwards, it does nothing.
  void AddWait(profile::Id thread, std::int64_t from_ns, std::int64_t until_ns, Activities cause);

  // What came before this time ages no further, until the next pin.
  void Pin(profile::Id thread, std::int64_t time_ns) { threads_[thread].pin_ns = time_ns; }

  // Each activity once.
  Activities During(profile::Id thread, std::int64_t from_ns, std::int64_t until_ns);

 private:
  struct Span {
    std::int64_t begin_ns;
    std::int64_t end_ns;
    bool is_one_call;
    Activities activities;
  };
  struct SampleTime {
    std::int64_t time_ns;  // As recorded.
    profile::Id path;
    float weight;
  };
  struct ThreadHistory {
    std::vector<Span> spans;    // Between them the thread was in its own code.
    std::size_t coarsened = 0;  // Their number after the last coarsening.
    std::int64_t pin_ns = kLongAgo;
    std::vector<SampleTime> samples;
    std::int64_t samples_from_ns = 0;
    std::int64_t samples_until_ns = 0;
  };

  void AddOwnCode(profile::Id thread, std::int64_t from_ns, std::int64_t until_ns, Activities& to);
  void LoadSamples(profile::Id thread, std::int64_t from_ns, std::int64_t until_ns);
  void Coarsen(profile::Id thread);

  const Selection& selection_;
  const Clocks& clocks_;
  std::int64_t event_;
  std::vector<ThreadHistory> threads_;
};

}  // namespace stallprof::analysis
