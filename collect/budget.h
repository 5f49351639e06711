// The overhead budget: reading it, and what the sampler needs to keep to it.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <string_view>

namespace stallprof::collect {

constexpr double kDefaultBudget = 0.01;

// Reads a percentage such as 0.5 or 2%, and returns it as a share.
absl::StatusOr<double> ParseBudget(std::string_view text);

// What the kernel spends on one signal from a CPU-time timer. No thread can time that, so it is
// scaled from the cost of sending this one a signal.
std::uint32_t EstimateSignalNs();

}  // namespace stallprof::collect
