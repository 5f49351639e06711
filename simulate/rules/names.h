// The source names that a run's rules and filters use. Each has a bit, so that a set of them is a
// word.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "simulate/rules/scanner.h"

namespace stallprof::simulate {

using NameSet = std::uint64_t;

struct Name {
  enum class Kind : std::uint8_t { kFunction, kData, kField, kRegion };

  Kind kind;
  std::string text;
  Spot spot;                 // Of its first use.
  bool ignores_case = true;  // Unless the program is known to have it just as it is.

  bool IsGlob() const { return text.find_first_of("*?") != std::string::npos; }
  // As a whole or as a glob, with or without what comes before a `::`, `.`, `->` or `%`.
  bool Matches(const std::string& name) const;
  // For messages: "no function is called 'f'".
  std::string Absence() const;
};

class Names {
 public:
  static constexpr std::size_t kMost = 64;

  absl::StatusOr<NameSet> Add(Name::Kind kind, const std::string& text, const Spot& spot);
  NameSet Take(Name::Kind kind, Scanner& scanner);

  NameSet Matching(Name::Kind kind, const std::string& name) const;
  NameSet OfKind(Name::Kind kind) const;
  const Name& FirstOf(NameSet set) const;

  std::vector<Name>& all() { return names_; }
  const std::vector<Name>& all() const { return names_; }

 private:
  std::vector<Name> names_;
};

}  // namespace stallprof::simulate
