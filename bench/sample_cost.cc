// What samples cost, 30 frames deep, beside an empty handler on the same source.
//
//   stallprof run -q -e time@f100 -m none sample_cost [SECONDS]
//
// A loop reads the clock, and adds up the gaps in which it did not run. From one of the kernel's
// ticks to the next the source is off, served by an empty handler, or served by the sampler, so the
// caches are as cold as in a real run. Prints the median sums as JSON.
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

Nanoseconds Tick() {
  timespec tick{};
  clock_getres(CLOCK_MONOTONIC_COARSE, &tick);
  return std::chrono::nanoseconds(tick.tv_nsec);
}

// Waits for the next tick, and then half a tick more.
Nanoseconds SumOfGaps(Nanoseconds tick) {
  constexpr Nanoseconds kShortestGap{1000};
  Nanoseconds sum{};
  Clock::time_point last = Clock::now();
  const auto end = last -
                   last.time_since_epoch() % std::chrono::duration_cast<Clock::duration>(tick) +
                   1.5 * tick;
  while (last < end) {
    const Clock::time_point now = Clock::now();
    if (now - last > kShortestGap) sum += now - last;
    last = now;
  }
  return sum;
}

double Median(std::vector<Nanoseconds>& gaps) {
  std::ranges::sort(gaps);
  return gaps[gaps.size() / 2].count();
}

void Measure(double seconds) {
  enum Turn { kOff, kEmpty, kSampler };
  const SampleSignal signal;
  const Nanoseconds tick = Tick();
  std::array<Turn, 3> order = {kOff, kEmpty, kSampler};
  std::array<std::vector<Nanoseconds>, 3> gaps;
  do {
    for (const Turn turn : order) {
      signal.Install(turn == kSampler ? signal.own_handler() : SampleSignal::EmptyHandler);
      signal.SwitchSource(turn != kOff);
      gaps[turn].push_back(SumOfGaps(tick));
    }
    std::ranges::next_permutation(order);
  } while (3 * tick.count() * static_cast<double>(gaps[kOff].size()) < 1e9 * seconds);
  std::printf("{\"off_ns\": %.0f, \"empty_ns\": %.0f, \"sampler_ns\": %.0f}\n", Median(gaps[kOff]),
              Median(gaps[kEmpty]), Median(gaps[kSampler]));
}

}  // namespace
}  // namespace stallprof::bench

int main(int count, char** arguments) {
  const double seconds = count > 1 ? std::atof(arguments[1]) : 10;
  // The C library's start-up, main and the meter make up the rest.
  stallprof::bench::Beneath<25>([seconds] { stallprof::bench::Measure(seconds); });
}
