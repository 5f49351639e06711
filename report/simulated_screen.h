// The parts of the first screen that a simulation has.
#pragma once

#include <ostream>
#include <string>

#include "analysis/selection.h"
#include "report/formats.h"

namespace stallprof::report {

// Its instructions, floating-point operations, loads and stores. Empty for a run that has none.
std::string ExactLine(const analysis::Selection& selection);

// The misses at each level, and the results of what-ifs and probes. Nothing for any other run.
void WriteSimulatedTables(const analysis::Selection& selection, const Terminal& terminal,
                          std::ostream& out);

}  // namespace stallprof::report
