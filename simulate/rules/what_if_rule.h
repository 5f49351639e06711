// A rule of --what-if: changes to layouts and caches, with `;` between them. docs/what-if.md gives
// the language.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <string>
#include <vector>

#include "simulate/model/machine.h"
#include "simulate/rules/names.h"

namespace stallprof::simulate {

struct LayoutChange {
  enum class Kind : std::uint8_t { kPad, kAlign, kTranspose, kSplit, kReorder, kInterleave, kPack };

  Kind kind;
  std::vector<NameSet> arrays;  // Several only to interleave.
  std::vector<NameSet> fields;
  std::uint64_t bytes = 0;  // Of padding or alignment.
  // These two are 0 where the types must tell.
  std::uint64_t row_elements = 0;
  std::uint64_t element_bytes = 0;
};

struct WhatIfRule {
  std::string text;
  Machine machine;
  std::vector<LayoutChange> changes;
};

absl::StatusOr<WhatIfRule> ParseWhatIf(const std::string& text, const Machine& machine,
                                       Names& names);

}  // namespace stallprof::simulate
