// Runs a program under the Valgrind tool, with a simulator beside each of its images.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <functional>
#include <string>

#include "collect/launcher.h"
#include "simulate/plan.h"

namespace stallprof::simulate {

struct Listeners {
  // What the user should know even in a quiet run: a cause, and on further lines a remedy.
  std::function<void(const std::string&)> warn;
  // Called a few times a second.
  std::function<void(std::uint64_t instructions, double seconds)> progress;
};

// Fails as collect::Launch does. The result is not `sampled` if Valgrind could not run the program.
absl::StatusOr<collect::LaunchResult> Simulate(const Request& request, const Listeners& listeners);

}  // namespace stallprof::simulate
