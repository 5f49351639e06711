// Sets the period of a source whose rate the user did not fix, so that its samples take no more
// than a given share of their thread's CPU time.
//
// A period is chosen from the past alone, and each sample weighs the period that it ended, so sums
// stay unbiased. One for each source of a thread; used in the handler.
#pragma once

#include <algorithm>
#include <cstdint>

namespace stallprof::sampler {

class Pace {
 public:
  struct Limits {
    std::uint64_t share_ppm;  // Of the CPU time; not 0.
    std::uint64_t shortest;   // In the unit of the period.
    std::uint64_t longest;
  };

  // The first samples pay for page faults and unwind tables, which says nothing of later ones.
  // This much is forgiven.
  void Start(std::uint64_t credit_ns) {
    credit_ns_ = credit_ns;
    cost_ns_ = samples_ = 0;
  }

  // True if there is now enough to judge by.
  bool Spend(std::uint64_t cost_ns) {
    constexpr std::uint32_t kSamples = 16;
    constexpr std::uint64_t kCostNs = 2'000'000;
    const std::uint64_t forgiven_ns = std::min(credit_ns_, cost_ns / 2);
    credit_ns_ -= forgiven_ns;
    cost_ns_ += cost_ns - forgiven_ns;
    return ++samples_ >= kSamples || cost_ns_ >= kCostNs;
  }

  std::uint32_t samples() const { return samples_; }

  // The period from now on, given the CPU time since the last call. It changes only if it is
  // clearly off, since a change has its own cost, and grows at most fourfold, so that a short
  // spell of costly samples leaves no long gap.
  std::uint64_t Judge(std::uint64_t period, std::uint64_t cpu_ns, const Limits& limits) {
    constexpr std::uint64_t kOne = 256;
    const std::uint64_t own_ns = std::max(cpu_ns - std::min(cpu_ns, cost_ns_), cpu_ns / 16);
    const std::uint64_t allowed_ns = own_ns / 1000 * limits.share_ppm / 1000;
    const std::uint64_t excess = std::min(cost_ns_ * kOne / (allowed_ns + 1), 4 * kOne);
    cost_ns_ = samples_ = 0;
    const std::uint64_t wanted =
        std::clamp(period * excess / kOne | 1, limits.shortest, limits.longest);
    const bool is_near = wanted < period + period / 4 && wanted > period - period / 3;
    return is_near && wanted != limits.shortest && period >= limits.shortest ? period : wanted;
  }

 private:
  std::uint64_t credit_ns_;
  std::uint64_t cost_ns_;
  std::uint32_t samples_;
};

}  // namespace stallprof::sampler
