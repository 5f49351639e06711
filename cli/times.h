// The TIME that options take.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <optional>
#include <string>

namespace stallprof::cli {

// A time that is not negative: seconds, or a number with its units, as in 300ms, 1m30s or 2d.
std::optional<std::int64_t> ParseNanoseconds(const std::string& text);

// Of --duration, if that was given.
absl::StatusOr<std::optional<std::int64_t>> ParseDuration(const std::optional<std::string>& text);

}  // namespace stallprof::cli
