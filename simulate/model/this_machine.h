#pragma once

#include <string>
#include <vector>

#include "simulate/model/machine.h"

namespace stallprof::simulate {

// What the operating system says of the first CPU's data caches.
struct ReportedCaches {
  struct Cache {
    std::uint64_t bytes = 0;  // 0 if there is none.
    int ways = 0;             // 0 if they are not known; -1 for a single set.
    std::uint64_t line_bytes = 0;
    int cores = 1;  // That share it.
  };
  std::array<Cache, kCacheLevels> levels;
  bool is_virtual = false;
};

// From hwloc, which is loaded for this alone. Nothing without it.
ReportedCaches AskHwloc();

// Fills in what is not reported, and adds a note for each thing that is assumed or implausible.
Machine MachineOf(const ReportedCaches& reported, std::vector<std::string>& notes);

}  // namespace stallprof::simulate
