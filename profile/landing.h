// What a profile assumes of a launch's timer samples, and what reports must say of that.
#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <string>

#include "binary/code/architecture.h"
#include "binary/code/landing.h"
#include "os/errors.h"
#include "recording/launch.h"

namespace stallprof::profile {

inline absl::Status CheckDecoder(const recording::Launch& launch) {
  return launch.architecture == "aarch64" ? binary::CheckAarch64Decoder() : absl::OkStatus();
}

inline binary::AssumedLanding AssumedBy(const recording::Launch& launch) {
  return binary::AssumeLanding(launch.landing, launch.architecture, launch.cpu);
}

inline binary::Landing LandingOf(const recording::Launch& launch) {
  return CheckDecoder(launch).ok() ? AssumedBy(launch).landing : binary::Landing::kNone;
}

inline std::optional<std::string> LandingNote(const recording::Launch& launch) {
  if (const absl::Status decoder = CheckDecoder(launch); !decoder.ok()) {
    return fmt::format(
        "AArch64 code was not decoded, so there are no loops and no addresses from timer samples: "
        "{} Then delete profile.db.",
        os::OneLine(decoder));
  }
  const auto [landing, basis] = AssumedBy(launch);
  if (launch.imported ||
      std::ranges::none_of(launch.events, &recording::SampledEvent::counts_time)) {
    return std::nullopt;
  }
  if (landing == binary::Landing::kNone) {
    return fmt::format("{} was none, so timer samples have no data address.",
                       binary::kLandingVariable);
  }
  if (basis != binary::AssumedLanding::Basis::kArchitecture) return std::nullopt;
  return fmt::format(
      "Timer samples are assumed to land {}. Check that for this CPU with `stallprof doctor "
      "--self-test`.",
      binary::Describe(landing));
}

}  // namespace stallprof::profile
