#include "collect/budget.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/strip.h>
#include <fmt/format.h>

#include <algorithm>
#include <csignal>

#include "collect/clocks.h"

namespace stallprof::collect {

absl::StatusOr<double> ParseBudget(std::string_view text) {
  constexpr double kLeastPercent = 0.01;
  constexpr double kMostPercent = 50;
  double percent = 0;
  const absl::string_view number =
      absl::StripSuffix(absl::StripAsciiWhitespace({text.data(), text.size()}), "%");
  if (absl::SimpleAtod(number, &percent) && percent >= kLeastPercent && percent <= kMostPercent) {
    return percent / 100;
  }
  return absl::InvalidArgumentError(
      fmt::format("--overhead '{}' is no percentage from {} to {}.\nWrite it as in --overhead 0.5.",
                  text, kLeastPercent, kMostPercent));
}

std::uint32_t EstimateSignalNs() {
  // A real sample comes from an interrupt and meets cold caches: see docs/performance.md.
  constexpr std::uint64_t kColdFactor = 7;
  constexpr std::uint64_t kMostNs = 100'000;  // Under a tracer, say.
  struct sigaction empty {};
  empty.sa_handler = [](int) {};
  struct sigaction action_before {};
  sigset_t only;
  sigset_t mask_before;
  sigemptyset(&only);
  sigaddset(&only, SIGURG);
  sigaction(SIGURG, &empty, &action_before);
  sigprocmask(SIG_UNBLOCK, &only, &mask_before);
  std::uint64_t least_ns = kMostNs;
  for (int i = 0; i < 8; ++i) {
    const std::uint64_t before_ns = MonotonicNow();
    raise(SIGURG);
    least_ns = std::min(least_ns, MonotonicNow() - before_ns);
  }
  sigprocmask(SIG_SETMASK, &mask_before, nullptr);
  sigaction(SIGURG, &action_before, nullptr);
  return static_cast<std::uint32_t>(std::min(kColdFactor * least_ns, kMostNs));
}

}  // namespace stallprof::collect
