// What `diff` takes from the rows of each view.
#pragma once

#include <string_view>
#include <vector>

#include "analysis/table.h"

namespace stallprof::analysis {

enum class Noise {
  kSampled,    // A sum of samples' weights, or a share of them all.
  kTimed,      // Read from clocks or counters, so it varies only as the run does.
  kEstimated,  // Its `_error` stands beside it.
  kExact,
};

struct ComparedView {
  enum class Rows {
    kAmounts,  // Those of one name add up, and one that is absent is 0.
    kPlaces,   // The same, with a source line as part of the name.
    kLevels,   // The largest of one name counts, and one that is absent is not known.
    kFigures,  // Each has its own unit, and one that is absent is not known.
  };

  std::string_view view;
  std::string_view name;                 // With keys in braces.
  std::vector<std::string_view> values;  // The keys whose sum is compared.
  Noise noise;
  std::string_view measure;
  Rows rows = Rows::kAmounts;

  bool adds_up() const { return rows == Rows::kAmounts || rows == Rows::kPlaces; }
};

const ComparedView& ComparedViewNamed(std::string_view view);

}  // namespace stallprof::analysis
