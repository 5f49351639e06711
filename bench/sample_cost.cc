// What one timer sample costs, 30 frames deep, beside an empty handler on the same timer.
//
//   stallprof run -q -e time@4ms sample_cost [SECONDS]
//
// A loop reads the clock and adds up the gaps in which it did not run. The timer is off, served by
// an empty handler and served by the sampler in turn, so the caches are as cold as in a real run.
// Prints JSON: nanoseconds for each sample, one figure for each round.
#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <vector>

#include "bench/sample_signal.h"

namespace stallprof::bench {
namespace {

using Clock = std::chrono::steady_clock;
using Nanoseconds = std::chrono::duration<double, std::nano>;

constexpr int kSamplesPerTurn = 8;

// The share of `span` that interrupts took. A longer gap is another task's time, and is left out.
double InterruptedShare(Nanoseconds span) {
  constexpr Nanoseconds kShortestGap{400};
  constexpr Nanoseconds kLongestGap{300'000};
  Nanoseconds passed{};
  Nanoseconds interrupted{};
  for (Clock::time_point last = Clock::now(); passed < span;) {
    const Clock::time_point now = Clock::now();
    const Nanoseconds gap = now - last;
    last = now;
    if (gap > kLongestGap) continue;
    passed += gap;
    if (gap > kShortestGap) interrupted += gap;
  }
  return interrupted / passed;
}

void PrintList(const char* name, const std::vector<double>& values, const char* after) {
  std::printf("\"%s\": [", name);
  for (const double& value : values) std::printf(&value == &values[0] ? "%.0f" : ", %.0f", value);
  std::printf("]%s", after);
}

void Measure(double seconds) {
  enum Turn { kOff, kEmpty, kSampler };
  const SampleSignal signal;
  const Nanoseconds span{kSamplesPerTurn * signal.period_ns()};
  std::array<Turn, 3> order = {kOff, kEmpty, kSampler};
  std::vector<double> empty_ns;
  std::vector<double> sampler_ns;
  while (3 * span.count() * static_cast<double>(empty_ns.size()) < 1e9 * seconds) {
    std::array<double, 3> share{};
    for (const Turn turn : order) {
      signal.Install(turn == kSampler ? signal.own_handler() : SampleSignal::EmptyHandler);
      signal.RunTimer(turn != kOff);
      InterruptedShare(span / kSamplesPerTurn);  // The first period has no sample yet.
      share[turn] = InterruptedShare(span);
    }
    std::ranges::next_permutation(order);
    empty_ns.push_back((share[kEmpty] - share[kOff]) * signal.period_ns());
    sampler_ns.push_back((share[kSampler] - share[kOff]) * signal.period_ns());
  }
  std::printf("{");
  PrintList("empty_ns", empty_ns, ", ");
  PrintList("sampler_ns", sampler_ns, "}\n");
}

}  // namespace
}  // namespace stallprof::bench

int main(int count, char** arguments) {
  const double seconds = count > 1 ? std::atof(arguments[1]) : 10;
  // The C library's start-up, main and the meter make up the rest.
  stallprof::bench::Beneath<25>([seconds] { stallprof::bench::Measure(seconds); });
}
