// The RATE of `-e EVENT@RATE`.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <string_view>

namespace stallprof::events {

struct Rate {
  enum class Unit { kEvents, kNanoseconds, kHertz };
  Unit unit;
  std::uint64_t value;  // At least 1.

  bool operator==(const Rate&) const = default;
};

// Reads 32768, 32K, 1ms, f200 or 200Hz, in any letter case. K, M and G are powers of 1024.
absl::StatusOr<Rate> ParseRate(std::string_view text);

}  // namespace stallprof::events
