#include "diagnose/calibrate/schedule.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "diagnose/calibrate/estimate.h"

namespace stallprof::diagnose {
namespace {

constexpr double kDefaultSeconds = 90;
constexpr double kLongestUnaskedSeconds = 900;
constexpr std::size_t kFewestRounds = 3;
constexpr std::size_t kMostRounds = 50;
// With three, an interval is twice as wide as with five.
constexpr std::size_t kProgramRounds = 5;
// These two are rough, and serve only to plan.
constexpr double kStartUpSeconds = 0.01;
constexpr double kWarmUpSeconds = 0.03;

}  // namespace

Budget::Budget(std::optional<double> asked_seconds, bool has_program)
    : wanted_seconds_(asked_seconds.value_or(kDefaultSeconds)),
      longest_seconds_(asked_seconds ? std::max(1.25 * *asked_seconds, 30.0)
                                     : kLongestUnaskedSeconds),
      wanted_rounds_(has_program && !asked_seconds ? kProgramRounds : kFewestRounds) {}

std::size_t Budget::Rounds(double round_seconds) const {
  // Whoever asks for much time wants narrower intervals, even of a short program.
  const double most = kMostRounds * std::max(wanted_seconds_ / kDefaultSeconds, 1.0);
  const auto within = [&](double seconds) {
    return static_cast<std::size_t>(std::min(std::round(seconds / round_seconds), most));
  };
  return std::max(
      {within(wanted_seconds_), std::min(wanted_rounds_, within(longest_seconds_)), kFewestRounds});
}

bool Budget::Affords(double round_seconds) const {
  return kFewestRounds * round_seconds <= longest_seconds_;
}

double Budget::TrialSeconds() const { return longest_seconds_ / 10; }

double Budget::KernelSeconds(std::size_t copies_per_round) const {
  constexpr double kRounds = 15;
  const double share = wanted_seconds_ / kRounds / static_cast<double>(copies_per_round);
  return std::clamp(share - kWarmUpSeconds, 0.02, 0.5);
}

bool IsHopeless(const std::vector<double>& controls, std::size_t rounds, double target) {
  if (controls.size() < kFewestRounds) return false;
  std::vector<double> repeated(rounds);
  for (std::size_t i = 0; i < rounds; ++i) repeated[i] = controls[i % controls.size()];
  return EstimateOf(repeated).error > 2 * target;
}

std::vector<std::size_t> Batches(std::size_t settings, std::size_t copies_at_once) {
  const std::size_t room = copies_at_once < kFewestCopies ? settings : copies_at_once - 2;
  std::vector<std::size_t> sizes((settings + room - 1) / room);
  for (std::size_t i = 0; i < settings; ++i) ++sizes[i % sizes.size()];
  return sizes;
}

double RoundSeconds(const Trial& trial, const std::vector<std::size_t>& batches, bool is_together) {
  constexpr double kSlowdown = 1.1;  // By the samples, and by sharing the caches.
  double seconds = 0;
  for (const std::size_t size : batches) {
    const auto copies = static_cast<double>(size + 2);
    const double each = is_together ? trial.cpu_seconds : trial.wall_seconds;
    seconds += std::max(copies * (kSlowdown * each + kStartUpSeconds), trial.wall_seconds);
  }
  return seconds;
}

std::string DurationText(double seconds) {
  if (seconds < 119.5) return fmt::format("{:.0f} s", std::max(seconds, 1.0));
  if (seconds < 7200) return fmt::format("{:.0f} min", std::ceil(seconds / 60));
  return fmt::format("{:.1f} h", seconds / 3600);
}

}  // namespace stallprof::diagnose
