// Areas of interest, as users define them in TOML files. docs/areas.md gives the format.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <string>
#include <vector>

namespace stallprof::analysis {

struct Area {
  struct Entry {
    enum class Kind : std::uint8_t { kFunction, kFile, kLines, kTag, kUnit, kPath };

    Kind kind;
    std::string text;    // As it was written.
    std::string origin;  // Its file and line.
    // Of kLines. A unit has its number in `first`.
    std::string file;
    std::int64_t first = 0;
    std::int64_t last = 0;
    std::string function;  // That the lines are said to be in; may be empty.

    std::string Stale(const std::string& area, const std::string& problem) const {
      return origin + ": in " + area + ", '" + text + "' " + problem;
    }
  };

  std::string name;
  std::vector<Entry> entries;
};

// Areas of one name, in any letter case, are joined.
absl::StatusOr<std::vector<Area>> ReadAreas(const std::vector<std::string>& paths);

}  // namespace stallprof::analysis
