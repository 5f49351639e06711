// Finds Valgrind and our tool for it, and says how to start a program under them.
#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <string>
#include <vector>

#include "collect/program.h"

namespace stallprof::simulate {

struct Engine {
  collect::Program valgrind;
  std::filesystem::path tool_directory;

  // It sets the environment for that too.
  std::vector<std::string> Command(const std::filesystem::path& socket,
                                   const std::vector<std::string>& program) const;
};

// Fails too if Valgrind cannot run `program`.
absl::StatusOr<Engine> FindEngine(const collect::Program& program);

}  // namespace stallprof::simulate
