// Gives calls their shown times: when they would have been had tracing cost nothing. A thread gains
// the measured cost at each event, and a call that waited for another ends as long after that one's
// start as it really did, so gains pass from thread to thread and causes stay before effects.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <optional>
#include <string>
#include <vector>

#include "analysis/trace/call.h"

namespace stallprof::analysis {

class Compensation {
 public:
  // Unless it `is_on`, shown times are the aligned ones.
  Compensation(const profile::Catalog& catalog, const profile::CallLists& lists, bool is_on);

  void Begin(Call& call);
  void End(Call& call);
  void PassNested(Call& call);

  std::optional<std::string> Note() const;

 private:
  struct Mark {
    std::int64_t time_ns;
    std::int64_t gain_ns;
  };
  struct ThreadGain {
    std::vector<Mark> marks;  // Sparser with age. The last is the end of its latest call.
    double owed_ns = 0;       // Cost that is yet to be taken out of what follows.

    std::int64_t At(std::int64_t time_ns) const;
    std::int64_t Pay(std::int64_t span_ns);
    void Add(Mark mark);
  };
  struct Team {
    std::vector<profile::Id> threads;
    std::int64_t shown_end_ns = kLongAgo;
  };

  void Join(const Call& share, const recording::Link& link);

  bool is_on_;
  std::vector<double> costs_ns_;  // By process.
  std::vector<ThreadGain> threads_;
  absl::flat_hash_map<std::pair<profile::Id, std::uint64_t>, Team> teams_;
};

}  // namespace stallprof::analysis
