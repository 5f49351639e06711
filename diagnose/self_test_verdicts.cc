#include "diagnose/self_test_verdicts.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <span>

#include "report/units.h"

namespace stallprof::diagnose {
namespace {

using binary::Landing;
using enum Verdict::Result;

// A kernel runs for long enough to give several times as many.
constexpr std::int64_t kFewestSamples = 40;

double ValueOf(const std::string& name, const Reading& reading) {
  const auto found = reading.values.find(name);
  return found == reading.values.end() ? 0 : found->second;
}

std::string Count(double count) { return report::FormatCount(std::llround(count)); }

Verdict TooFewSamples(const Reading& reading) {
  return {"", kFail, fmt::format("at least {} samples", kFewestSamples),
          std::to_string(reading.samples)};
}

struct Landings {
  double on = 0;
  double after = 0;
  double later = 0;

  Landing Best() const {
    constexpr double kLeastShare = 0.7;
    if (on >= kLeastShare) return Landing::kOn;
    if (after >= kLeastShare) return Landing::kAfter;
    return after + later >= kLeastShare ? Landing::kLate : Landing::kNone;
  }
};

std::string LandingRemedy(Landing found) {
  const std::string setting =
      fmt::format("`export {}={}`", binary::kLandingVariable, binary::NameOf(found));
  if (found != Landing::kNone) {
    return fmt::format(
        "Until you {} before `stallprof run`, timer samples are charged to the wrong instructions "
        "and data.",
        setting);
  }
  return fmt::format(
      "Timer samples cannot name data on this CPU. With {} stallprof does not try; use `-e mem` "
      "with hardware sampling, or `-e page-faults`.",
      setting);
}

}  // namespace

Verdict JudgeSplit(const Truth& parts, const Reading& shares) {
  constexpr double kTolerance = 0.05;
  constexpr double kLeastCovered = 0.9;
  if (shares.samples < kFewestSamples) return TooFewSamples(shares);
  double all_parts = 0;
  double covered = 0;
  for (const auto& [name, part] : parts) {
    all_parts += part;
    covered += ValueOf(name, shares);
  }
  if (covered < kLeastCovered) {
    return {"", kFail, "at least 90% of the samples under the two callers",
            report::FormatPercent(covered)};
  }
  const double expected = parts[0].second / all_parts;
  const double found = ValueOf(parts[0].first, shares) / covered;
  return {"", std::abs(found - expected) <= kTolerance ? kPass : kFail,
          fmt::format("{:.0f}% ± {:.0f}", 100 * expected, 100 * kTolerance),
          fmt::format("{:.1f}% of {} samples under a caller that does {:.0f}% of the work",
                      100 * found, Count(static_cast<double>(shares.samples)), 100 * expected)};
}

Verdict JudgeCounts(const Truth& counts, const Reading& counted, double tolerance,
                    bool is_hardware) {
  const bool is_silent = std::ranges::all_of(counts, [&counted](const auto& count) {
    return counted.values.contains(count.first) && ValueOf(count.first, counted) == 0;
  });
  if (is_hardware && is_silent) {
    return {.result = kSkipped,
            .reason = "the counters open but read 0, so this machine does not count these events"};
  }
  bool passes = true;
  std::vector<std::string> expected;
  std::vector<std::string> found;
  for (const auto& [name, truth] : counts) {
    const double value = ValueOf(name, counted);
    const double error = value / truth - 1;
    passes &= std::abs(error) <= tolerance;
    expected.push_back(fmt::format("{} {}", Count(truth), name));
    found.push_back(!counted.values.contains(name) ? "no count for " + name
                    : value == truth
                        ? fmt::format("{} {} (exact)", Count(value), name)
                        : fmt::format("{} {} ({:+.2f}%)", Count(value), name, 100 * error));
  }
  return {"", passes ? kPass : kFail,
          fmt::format("{}, within {:g}%", fmt::join(expected, ", "), 100 * tolerance),
          fmt::to_string(fmt::join(found, ", "))};
}

Verdict JudgeLanding(const Truth& distances, const Reading& shares, Landing assumed) {
  if (distances.size() == 1 && distances[0].first == "slowdown") {
    return {.result = kSkipped,
            .reason = "loads from 64 MiB hardly stall here, as under an emulator"};
  }
  if (shares.samples < kFewestSamples) return TooFewSamples(shares);
  Landings landings;
  for (const auto& [name, distance] : std::span(distances).subspan(1)) {
    (distance == 0   ? landings.on
     : distance == 1 ? landings.after
                     : landings.later) += ValueOf(name, shares);
  }
  const Landing found = landings.Best();
  const bool passes = found == assumed || (found == Landing::kAfter && assumed == Landing::kLate);
  return {"", passes ? kPass : kFail, std::string(binary::Describe(assumed)),
          fmt::format("{}: of {} samples, {} on a load, {} on the next instruction and {} on the "
                      "two after that",
                      binary::Describe(found), Count(static_cast<double>(shares.samples)),
                      report::FormatPercent(landings.on), report::FormatPercent(landings.after),
                      report::FormatPercent(landings.later)),
          passes ? "" : LandingRemedy(found)};
}

Verdict JudgeAddresses(const Truth& loads, const Reading& shares) {
  constexpr double kLeastShare = 0.8;
  if (shares.samples < kFewestSamples) return TooFewSamples(shares);
  std::vector<std::string> found;
  for (const auto& [name, part] : loads) {
    found.push_back(fmt::format("{} in {}", report::FormatPercent(ValueOf(name, shares)), name));
  }
  return {"", ValueOf(loads[0].first, shares) >= kLeastShare ? kPass : kFail,
          fmt::format("at least {} in {}", report::FormatPercent(kLeastShare), loads[0].first),
          fmt::format("{}, of {} samples", fmt::join(found, " and "),
                      Count(static_cast<double>(shares.samples)))};
}

}  // namespace stallprof::diagnose
