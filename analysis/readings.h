// What was read over time beside the samples: load and memory, counters, and the program's values.
#pragma once

#include <string>
#include <vector>

#include "analysis/selection.h"

namespace stallprof::analysis {

struct Reading {
  std::int64_t time_ns;
  profile::Id process;  // Either may be kNoId.
  profile::Id thread;
  std::string kind;  // load, counter or value.
  std::string name;
  Cell value;
  Cell unit;

  std::optional<double> Number() const { return NumberIn(value); }
};

// In order of time. Counters have a reading at each sample, so they can be very many.
std::vector<Reading> ReadingsOf(const Selection& selection, bool with_counters = true);

}  // namespace stallprof::analysis
