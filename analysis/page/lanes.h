// The rows by which the viewer tells threads apart: one each, or in a large run one for several.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/selection.h"

namespace stallprof::analysis {

class Lanes {
 public:
  struct Group {  // A rank, a process outside a parallel job, or several of either.
    std::string name;
    std::string host;
    std::optional<std::int64_t> first_rank;
    std::optional<std::int64_t> last_rank;
  };

  struct Lane {
    std::string name;
    std::string short_name;  // Within its group.
    profile::Id group;
    std::vector<profile::Id> threads;
    bool is_idle = true;
  };

  explicit Lanes(const Selection& selection);

  const std::vector<Group>& groups() const { return groups_; }
  const std::vector<Lane>& all() const { return lanes_; }                // Group by group.
  profile::Id Of(profile::Id thread) const { return lane_of_[thread]; }  // Or kNoId.
  const std::vector<std::string>& notes() const { return notes_; }

 private:
  std::vector<Group> groups_;
  std::vector<Lane> lanes_;
  std::vector<profile::Id> lane_of_;
  std::vector<std::string> notes_;
};

// A row for each lane, with the split of its wall time and its metrics.
Table LaneTimes(const Selection& selection, const Lanes& lanes);

// A row for each region in each lane.
Table LaneRegions(const Selection& selection, const Lanes& lanes);

}  // namespace stallprof::analysis
