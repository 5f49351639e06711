// The source text that the viewer shows: only the functions that were sampled, not their files.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "analysis/page/place_tree.h"

namespace stallprof::analysis {

struct Excerpt {
  std::map<std::int64_t, std::string> lines;
  std::vector<std::string> notes;
};

// By file. The costliest files come first to the room that there is.
std::map<profile::Id, Excerpt> ExcerptsOf(const Selection& selection, const PlaceTree& tree);

}  // namespace stallprof::analysis
