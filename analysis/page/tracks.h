// The curves under the viewer's timeline.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "analysis/page/lanes.h"

namespace stallprof::analysis {

struct Track {
  std::string name;
  std::string unit;  // Empty for a value of the program's, which does not add up over ranks.
  // By group of lanes, or kNoId for the whole run: the mean in each of some equal slices of it.
  std::map<profile::Id, std::vector<std::optional<double>>> curves;
};

// CPU load and resident memory if they were traced, or else the live heap; and the program's
// values.
std::vector<Track> TracksOf(const Selection& selection, const Lanes& lanes);

}  // namespace stallprof::analysis
