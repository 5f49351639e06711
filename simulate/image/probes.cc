#include "simulate/image/probes.h"

#include <algorithm>

namespace stallprof::simulate {
namespace {

using Term = ProbeRule::Term;

// Ordered so that `and` is the least, and `or` the greatest.
enum Truth : std::uint8_t { kFalse, kUndecided, kTrue };

unsigned KindsOf(ProbeRule::Subject subject) {
  if (subject == ProbeRule::Subject::kEntry) return 1U << STALLPROF_FUNCTION_ENTRY;
  if (subject == ProbeRule::Subject::kExit) return 1U << STALLPROF_FUNCTION_EXIT;
  return subject < ProbeRule::Subject::kLoad ? 1U << STALLPROF_INSTRUCTION
                                             : 1U << STALLPROF_LOAD | 1U << STALLPROF_STORE;
}

std::uint64_t AmountOf(const Term& term, const Operation& operation) {
  if ((KindsOf(term.subject) >> operation.kind & 1) == 0 || (term.data & ~operation.data) != 0 ||
      (term.function & ~operation.functions) != 0) {
    return 0;
  }
  switch (term.subject) {
    case ProbeRule::Subject::kFlip:
      return operation.flips;
    case ProbeRule::Subject::kLoad:
      return operation.kind == STALLPROF_LOAD ? 1 : 0;
    case ProbeRule::Subject::kStore:
      return operation.kind == STALLPROF_STORE ? 1 : 0;
    case ProbeRule::Subject::kHit:
      return (operation.reached & ~operation.missed) >> term.level & 1;
    case ProbeRule::Subject::kMiss:
      return operation.missed >> term.level & 1;
    default:
      return 1;
  }
}

Truth TruthOf(const ProbeRule& rule, std::size_t index, const std::vector<std::uint64_t>& amounts,
              bool knows_events) {
  const ProbeRule::Node& node = rule.nodes[index];
  const auto of = [&](std::size_t inner) { return TruthOf(rule, inner, amounts, knows_events); };
  switch (node.kind) {
    case ProbeRule::Node::Kind::kNot:
      return static_cast<Truth>(kTrue - of(node.left));
    case ProbeRule::Node::Kind::kAnd:
      return std::min(of(node.left), of(node.right));
    case ProbeRule::Node::Kind::kOr:
      return std::max(of(node.left), of(node.right));
    default:
      break;
  }
  const std::uint64_t amount = amounts[node.left];
  const std::optional<Term::Threshold>& limit = rule.terms[node.left].threshold;
  if (!limit) return !knows_events ? kUndecided : amount != 0 ? kTrue : kFalse;
  const bool holds = amount < limit->count   ? limit->if_below
                     : amount > limit->count ? limit->if_above
                                             : limit->if_equal;
  return holds ? kTrue : kFalse;
}

}  // namespace

Probes::Probes(std::span<const ProbeRule> rules) : rules_(rules) {
  for (const ProbeRule& rule : rules) {
    State& state = states_.emplace_back(State{std::vector<std::uint64_t>(rule.terms.size())});
    for (const Term& term : rule.terms) {
      if (!term.threshold) state.watched_kinds |= KindsOf(term.subject);
      counts_instructions_ |= KindsOf(term.subject) == 1U << STALLPROF_INSTRUCTION;
    }
  }
}

// Counters that make a rule true by themselves fire it once, as they come to do so.
bool Probes::Fires(const ProbeRule& rule, State& state, const Operation& operation) {
  bool has_event = false;
  bool has_counted = false;
  for (std::size_t i = 0; i < rule.terms.size(); ++i) {
    const std::uint64_t amount = AmountOf(rule.terms[i], operation);
    const bool is_counter = rule.terms[i].threshold.has_value();
    state.amounts[i] = amount + (is_counter ? state.amounts[i] : 0);
    (is_counter ? has_counted : has_event) |= amount != 0;
  }
  const auto holds = [&](bool knows_events) {
    return TruthOf(rule, rule.nodes.size() - 1, state.amounts, knows_events) == kTrue;
  };
  const bool sufficed = state.counters_sufficed;
  if (has_counted) state.counters_sufficed = holds(/*knows_events=*/false);
  if (state.counters_sufficed) return !sufficed || has_event;
  return (state.watched_kinds >> operation.kind & 1) != 0 && holds(/*knows_events=*/true);
}

std::span<const std::size_t> Probes::Check(const Operation& operation) {
  fired_.clear();
  for (std::size_t i = 0; i < rules_.size(); ++i) {
    if (!Fires(rules_[i], states_[i], operation)) continue;
    ++states_[i].firings;
    fired_.push_back(i);
  }
  return fired_;
}

}  // namespace stallprof::simulate
