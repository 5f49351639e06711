// Adds waits up, and tells them from noise.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <map>
#include <tuple>
#include <vector>

#include "analysis/waits/history.h"

namespace stallprof::analysis {

// The waits of one thread at one site, for one other at one site.
struct WaitTotal {
  Pattern pattern = Pattern::kAll;
  Party waiter;
  Party cause;  // No one, if it is the sum of many small ones.
  std::int64_t count = 0;
  std::int64_t ns = 0;
  // What filled most of that time. For the thread's own code, `path` is where most samples fell.
  Party origin;
  profile::Id path = profile::kNoId;
  double share = 0;
};

struct FoundWaits {
  std::vector<WaitTotal> totals;  // Largest first.
  std::vector<std::string> notes;
};

class WaitTotals {
 public:
  WaitTotals(const Selection& selection, const profile::CallLists& lists, const Clocks& clocks)
      : selection_(selection), lists_(lists), clocks_(clocks) {}

  // Only what passes the filters is counted.
  void Add(const Wait& wait, const Activities& cause);

  FoundWaits Finish() const;

 private:
  using Key = std::tuple<Pattern, Party, Party>;  // The waiter, and then the cause.
  struct Sum {
    std::int64_t count = 0;
    std::int64_t ns = 0;
    std::map<std::pair<Party, profile::Id>, double> activities;  // By path too.
  };

  double FloorNs(profile::Id thread) const;
  double NoiseNs(const Key& key, const Sum& sum) const;
  WaitTotal Explain(const Key& key, const Sum& sum) const;

  const Selection& selection_;
  const profile::CallLists& lists_;
  const Clocks& clocks_;
  std::map<Key, Sum> sums_;
  // Of the waits that scheduling could explain, by the threads that waited and were late.
  absl::flat_hash_map<std::pair<profile::Id, profile::Id>, std::int64_t> short_ns_;
};

}  // namespace stallprof::analysis
