#pragma once

#include <string>
#include <vector>

#include "profile/merge/merge.h"

namespace stallprof::analysis {

struct ComparedRun {
  std::string name;
  profile::Profile profile;
  std::vector<profile::NamedProfile> repeats;  // If it is a mean.
};

}  // namespace stallprof::analysis
