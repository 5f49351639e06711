#include "binary/code/landing.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <optional>

#include "os/environment.h"

namespace stallprof::binary {
namespace {

constexpr std::array<std::string_view, 4> kNames = {"on", "after", "late", "none"};

std::optional<Landing> Parse(std::string_view name) {
  const auto* found = std::ranges::find(kNames, name);
  if (found == kNames.end()) return std::nullopt;
  return static_cast<Landing>(found - kNames.begin());
}

}  // namespace

std::string_view NameOf(Landing landing) { return kNames[static_cast<std::size_t>(landing)]; }

std::string_view Describe(Landing landing) {
  static_assert(kLatestLanding == 3);
  constexpr std::array<std::string_view, 4> kPlaces = {
      "on the access that stalled", "just after the access that stalled",
      "up to 3 instructions after the access that stalled",
      "too far from the access that stalled to tell its address"};
  return kPlaces[static_cast<std::size_t>(landing)];
}

absl::StatusOr<std::string> ReadLandingSetting() {
  std::string setting = os::Variable(kLandingVariable).value_or("");
  if (setting.empty() || Parse(setting)) return setting;
  return absl::InvalidArgumentError(fmt::format(
      "{} is \"{}\", which is not one of {}.\nUnset it, and `stallprof doctor --self-test` says "
      "whether this CPU needs it.",
      kLandingVariable, setting, fmt::join(kNames, ", ")));
}

AssumedLanding AssumeLanding(std::string_view setting, std::string_view architecture,
                             std::string_view cpu) {
  using enum AssumedLanding::Basis;
  if (const std::optional<Landing> set = Parse(setting)) return {*set, kSetting};
  if (architecture == "aarch64") return {Landing::kLate, kArchitecture};
  const bool is_measured =
      cpu.starts_with("AuthenticAMD-25-") || cpu.starts_with("AuthenticAMD-26-");
  return {Landing::kAfter, is_measured ? kMeasured : kArchitecture};
}

}  // namespace stallprof::binary
