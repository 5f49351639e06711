// Decides, operation by operation, which rules of --probe fire.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "api/stallprof/probe.h"
#include "simulate/rules/probe_rule.h"

namespace stallprof::simulate {

struct Operation {
  stallprof_operation kind;
  NameSet functions = 0;  // That it is in or under; or that it enters or leaves.
  NameSet data = 0;
  std::uint32_t flips = 0;
  unsigned reached = 0;  // These two have a bit for each level.
  unsigned missed = 0;
};

class Probes {
 public:
  explicit Probes(std::span<const ProbeRule> rules);

  bool counts_instructions() const { return counts_instructions_; }

  // The indices of the rules that fire, until the next call.
  std::span<const std::size_t> Check(const Operation& operation);
  std::uint64_t firings(std::size_t rule) const { return states_[rule].firings; }

 private:
  struct State {
    std::vector<std::uint64_t> amounts;  // By term: of this operation, or for a counter so far.
    unsigned watched_kinds = 0;          // The operations that its events are about.
    bool counters_sufficed = false;
    std::uint64_t firings = 0;
  };

  static bool Fires(const ProbeRule& rule, State& state, const Operation& operation);

  std::span<const ProbeRule> rules_;
  std::vector<State> states_;
  std::vector<std::size_t> fired_;
  bool counts_instructions_ = false;
};

}  // namespace stallprof::simulate
