// The counters for IPC and for floating-point operations, and what their counts mean.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "events/counter_groups.h"
#include "fleet/batch.h"

namespace stallprof::fleet {

class CounterPlan {
 public:
  CounterPlan() = default;  // With no counters.
  explicit CounterPlan(const events::Machine& machine);

  const std::vector<events::CounterGroup>& groups() const { return groups_; }
  const std::string& why_none() const { return why_none_; }  // A clause.

  // The groups take equal turns, so counts in several of them add up over the time of one.
  Counted Evaluate(std::size_t group, const std::vector<double>& values, std::int64_t cpu_us) const;

 private:
  std::vector<events::CounterGroup> groups_;
  std::optional<std::size_t> ipc_group_;
  // For each group that has part of the operations, the factor of each of its counters.
  std::map<std::size_t, std::vector<double>> flips_factors_;
  std::string why_none_;
};

}  // namespace stallprof::fleet
