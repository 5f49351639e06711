// What the views of a trace share.
#pragma once

#include <string>
#include <vector>

#include "analysis/calls.h"

namespace stallprof::analysis {

// On a trace that is not there, and on the filters that a trace cannot follow.
std::vector<std::string> TraceNotes(const Selection& selection, const profile::CallLists& lists);

}  // namespace stallprof::analysis
