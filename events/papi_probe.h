// Runs lib/stallprof/papi-probe. sampler/papi/probe.cc lists the questions and their answers.
#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <string>
#include <vector>

namespace stallprof::events {

using ProbeLine = std::vector<std::string>;  // Never empty.

// Unavailable, with a clause, if PAPI is absent, cannot start, crashes or hangs.
absl::StatusOr<std::vector<ProbeLine>> AskPapi(std::vector<std::string> question);

}  // namespace stallprof::events
