// Finds the functions whose calls are to be counted, in a program and its libraries.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace stallprof::collect {

// A function has several if the compiler made copies of it, or it is overloaded.
struct FunctionEntry {
  std::string function;
  std::filesystem::path file;  // Canonical.
  std::uint64_t file_offset;
};

// A name is a function of the program, or failing that of a library that it links to; or with
// `@FILE` after it, one of that file.
absl::StatusOr<std::vector<FunctionEntry>> FindEntries(const std::vector<std::string>& names,
                                                       const std::filesystem::path& program);

}  // namespace stallprof::collect
