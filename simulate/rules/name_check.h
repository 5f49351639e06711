// Looks the names up in the program's files before it starts, since a simulation can take hours.
#pragma once

#include <absl/status/status.h>

#include <filesystem>

#include "simulate/rules/names.h"

namespace stallprof::simulate {

// Fails, with the nearest names, on one that neither the program nor its libraries have. For a
// program that can start or load others the error is Unavailable: the name may yet turn up.
absl::Status CheckNames(const std::filesystem::path& program, Names& names);

}  // namespace stallprof::simulate
