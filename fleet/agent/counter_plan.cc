#include "fleet/agent/counter_plan.h"

#include "events/formula.h"

namespace stallprof::fleet {
namespace {

std::size_t IndexIn(const events::CounterGroup& group, const std::string& name) {
  return std::ranges::find(group.names, name) - group.names.begin();
}

bool Holds(const events::CounterGroup& group, const std::string& name) {
  return IndexIn(group, name) < group.names.size();
}

// The operations that one count of each event stands for, from the formula of MFLIP/s.
std::map<std::string, double> FlipsFactors(const events::MetricBook& book) {
  const auto metric = std::ranges::find(book.metrics, "mflips", &events::Definition::name);
  absl::StatusOr<events::Formula> formula =
      events::Formula::Parse(metric == book.metrics.end() ? "" : metric->formula);
  const events::Formula microsecond = events::Formula::Constant(1e-6);
  if (formula.ok()) {
    formula = formula->Substitute(
        [&](const std::string& name) { return events::IsClock(name) ? &microsecond : nullptr; });
  }
  return formula.ok() ? formula->LinearTerms().value_or(std::map<std::string, double>())
                      : std::map<std::string, double>();
}

}  // namespace

CounterPlan::CounterPlan(const events::Machine& machine) {
  const absl::StatusOr<events::MetricBook> book =
      events::LoadMetricBook(machine.Identify(), events::FindMetricFiles());
  if (!book.ok() || machine.IsHybrid()) {
    why_none_ = book.ok() ? "this CPU has two kinds of core" : std::string(book.status().message());
    return;
  }
  events::CounterPacker packer(*book, machine);
  why_none_ = packer.Add({"cycles", "instructions"}).value_or("");
  std::map<std::string, double> factors = FlipsFactors(*book);
  std::vector<std::string> names;
  names.reserve(factors.size());
  for (const auto& [name, factor] : factors) names.push_back(name);
  if (!why_none_.empty() || packer.Add(names)) factors.clear();
  groups_ = packer.groups();
  for (std::size_t i = 0; i < groups_.size(); ++i) {
    if (Holds(groups_[i], "cycles") && Holds(groups_[i], "instructions")) ipc_group_ = i;
    std::erase_if(factors, [&](const auto& factor) {
      if (!Holds(groups_[i], factor.first)) return false;
      flips_factors_.try_emplace(i, groups_[i].names.size())
          .first->second[IndexIn(groups_[i], factor.first)] = factor.second;
      return true;
    });
  }
}

Counted CounterPlan::Evaluate(std::size_t group, const std::vector<double>& values,
                              std::int64_t cpu_us) const {
  Counted counted;
  if (group == ipc_group_) {
    counted = {values[IndexIn(groups_[group], "cycles")],
               values[IndexIn(groups_[group], "instructions")]};
  }
  const auto factors = flips_factors_.find(group);
  if (factors == flips_factors_.end()) return counted;
  for (std::size_t i = 0; i < values.size(); ++i) counted.flips += factors->second[i] * values[i];
  counted.flips_us = cpu_us / std::ssize(flips_factors_);
  return counted;
}

}  // namespace stallprof::fleet
