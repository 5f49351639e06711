// The words of the first screen, which the viewer's summary has too.
#pragma once

#include <string>
#include <vector>

#include "analysis/summary.h"

namespace stallprof::report {

std::string Headline(const analysis::Selection& selection);

// Each begins with a word that says what it is about, and spaces.
std::vector<std::string> ScreenLines(const analysis::Selection& selection,
                                     const analysis::FirstScreen& screen);

}  // namespace stallprof::report
