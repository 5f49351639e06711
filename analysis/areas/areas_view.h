#pragma once

#include <cstddef>
#include <ostream>

#include "analysis/selection.h"
#include "analysis/table.h"

namespace stallprof::analysis {

// Of the selection's areas.
Table AreasView(const Selection& selection);

// An areas file with an area for each function that --function names, or else for the program's
// main one, and for each notable callee down to `depth` calls.
void WriteStartingAreas(const Selection& selection, int depth, std::ostream& out);

}  // namespace stallprof::analysis
