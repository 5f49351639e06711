#include "events/rate.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <string>

namespace stallprof::events {
namespace {

struct Form {
  std::string_view prefix;
  std::string_view suffix;
  Rate::Unit unit;
  double scale;
};

constexpr std::array<Form, 12> kForms = {{
    {"", "", Rate::Unit::kEvents, 1},
    {"", "k", Rate::Unit::kEvents, 1 << 10},
    {"", "m", Rate::Unit::kEvents, 1 << 20},
    {"", "g", Rate::Unit::kEvents, 1 << 30},
    {"", "ns", Rate::Unit::kNanoseconds, 1},
    {"", "us", Rate::Unit::kNanoseconds, 1e3},
    {"", "ms", Rate::Unit::kNanoseconds, 1e6},
    {"", "s", Rate::Unit::kNanoseconds, 1e9},
    {"f", "", Rate::Unit::kHertz, 1},
    {"f", "k", Rate::Unit::kHertz, 1e3},
    {"", "hz", Rate::Unit::kHertz, 1},
    {"", "khz", Rate::Unit::kHertz, 1e3},
}};

}  // namespace

absl::StatusOr<Rate> ParseRate(std::string_view text) {
  constexpr double kLargest = 1e15;
  constexpr const char* kDigits = "0123456789.";
  const std::string lower = absl::AsciiStrToLower(std::string(text));
  const std::size_t start = std::min(lower.find_first_of(kDigits), lower.size());
  const std::size_t end = std::min(lower.find_first_not_of(kDigits, start), lower.size());
  const auto* form = std::find_if(kForms.begin(), kForms.end(), [&](const Form& candidate) {
    return candidate.prefix == lower.substr(0, start) && candidate.suffix == lower.substr(end);
  });
  double number = 0;
  if (form != kForms.end() && absl::SimpleAtod(lower.substr(start, end - start), &number)) {
    const double value = number * form->scale;
    if (value >= 1 && value <= kLargest && std::abs(value - std::round(value)) < 1e-3) {
      return Rate{form->unit, static_cast<std::uint64_t>(std::llround(value))};
    }
  }
  return absl::InvalidArgumentError(
      fmt::format("'{}' is not a rate.\nGive a whole period above zero (@32768, @32K, @1ms) or a "
                  "frequency (@f200, @200Hz).",
                  text));
}

}  // namespace stallprof::events
