// Finds the program that is to run, and whether the sampler can be loaded into it.
#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <string>
#include <vector>

namespace stallprof::collect {

struct Program {
  std::filesystem::path path;
  std::string why_unsampled;        // A sentence, or empty if it can be sampled.
  bool preload_would_harm = false;  // Its loader would complain of the library, or fail on it.
  bool is_static = false;
  bool sets_asan_options = false;  // And so overrides the sampler's.
};

// Searches PATH as a shell does. NotFound or PermissionDenied, which `run` turns into 127 and 126.
absl::StatusOr<Program> FindProgram(const std::string& name);

// The same errors, for an exec of a program that was found.
absl::Status ExecFailure(const std::string& name, int error);

// Those that it links to, as its own loader finds them.
std::vector<std::string> LibrariesOf(const std::filesystem::path& program);

// Beside this executable, in ../lib/stallprof.
absl::StatusOr<std::filesystem::path> FindSamplerLibrary();

}  // namespace stallprof::collect
