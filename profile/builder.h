// Builds a profile from the recordings in a run's directory, on several threads.
#pragma once

#include <absl/status/status.h>

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "profile/database.h"
#include "profile/run_files.h"

namespace stallprof::profile {

// Called with the part of the work that is done, from 0 to 1, by one thread at a time.
using Progress = std::function<void(double)>;

class ModuleTable;

// What one build of a growing run leaves for the next.
struct BuildMemory {
  BuildMemory();
  ~BuildMemory();

  std::unique_ptr<ModuleTable> modules;
  std::map<std::string, std::string> recordings;  // What has been read of each.
};

// Unavailable if `database` could not be written.
absl::Status BuildProfile(const RunFiles& files, Database& database, const Progress& progress,
                          BuildMemory* memory = nullptr);

}  // namespace stallprof::profile
