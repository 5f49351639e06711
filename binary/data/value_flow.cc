#include "binary/data/value_flow.h"

#include <algorithm>
#include <map>

namespace stallprof::binary {
namespace {

using Flow = Instruction::Flow;
using Slot = SymbolicState::Slot;

constexpr TermId kRegisterSlot = ~TermId{0};
constexpr std::uint32_t kUnreached = ~std::uint32_t{0};
constexpr int kMostPasses = 10;

ValueId ValueIn(const SymbolicState& state, Slot slot) {
  return slot.first == kRegisterSlot ? state.registers[slot.second] : state.ValueOf(slot);
}

ValueId& PlaceIn(SymbolicState& state, Slot slot) {
  return slot.first == kRegisterSlot ? state.registers[slot.second] : state.PlaceOf(slot);
}

template <typename Visit>
void ForEachValue(const SymbolicState& state, Visit visit) {
  for (std::int64_t number = 0; number < std::ssize(state.registers); ++number) {
    if (state.registers[number] != kNoValue)
      visit({kRegisterSlot, number}, state.registers[number]);
  }
  for (const auto& [slot, value] : state.slots) visit(slot, value);
}

}  // namespace

// Each pass assumes that a loop changes only what an earlier pass saw it change.
ValueFlow::ValueFlow(const FunctionCode& code, const ControlFlow& control, Imports& imports)
    : code_(code), evaluator_(code, imports, terms_), block_of_(code.size(), kUnreached) {
  if (code.size() == 0 || code.size() > kMostInstructions) return;
  OrderBlocks(control);
  ins_.resize(blocks_.size());
  changing_.resize(blocks_.size());
  std::vector<SymbolicState> outs(blocks_.size());
  bool is_settled = false;
  for (int pass = 0; pass < kMostPasses && !is_settled; ++pass) {
    for (std::size_t block = 0; block < blocks_.size(); ++block) {
      SymbolicState in = Join(block, outs);
      if (pass != 0 && in == ins_[block]) continue;
      outs[block] = ins_[block] = std::move(in);
      for (std::size_t at = blocks_[block].first; at < blocks_[block].end; ++at) {
        evaluator_.Run(at, outs[block], nullptr);
        block_of_[at] = static_cast<std::uint32_t>(block);
      }
    }
    is_settled = true;
    for (std::size_t block = 0; block < blocks_.size(); ++block) {
      if (FindLoopChanges(block, outs)) is_settled = false;
    }
  }
  std::vector<TermId> merges;
  for (std::size_t block = 0; block < blocks_.size(); ++block) GatherMerges(block, outs, merges);
  terms_.SolveMerges(merges);
  GatherUses(merges);
}

void ValueFlow::OrderBlocks(const ControlFlow& control) {
  const std::vector<std::size_t> order = control.ReversePostorder();
  std::vector<std::size_t> place(control.blocks().size());
  for (const std::size_t block : order) {
    place[block] = blocks_.size();
    blocks_.push_back({control.blocks()[block].first, control.blocks()[block].last + 1});
  }
  for (const std::size_t block : order) {
    for (const std::size_t next : control.blocks()[block].successors) {
      blocks_[place[next]].from.push_back(place[block]);
    }
  }
}

ValueId ValueFlow::MergeOf(std::size_t block, Slot slot) {
  const bool is_stack = slot == Slot{kRegisterSlot, code_.architecture().stack_pointer};
  return evaluator_.Intern(
      Value::Of(terms_.Intern(is_stack ? Term::Kind::kStack : Term::Kind::kMerge,
                              blocks_[block].first, slot.second, slot.first)));
}

SymbolicState ValueFlow::Join(std::size_t block, std::span<const SymbolicState> outs) {
  std::vector<const SymbolicState*> ways;
  const SymbolicState* after_call = nullptr;
  for (const std::size_t from : blocks_[block].from) {
    if (from >= block) continue;
    if (code_[blocks_[from].end - 1].flow == Flow::kCall) after_call = &outs[from];
    ways.push_back(&outs[from]);
  }
  // A call that would come back with another stack than the jumps here have never comes back.
  const int sp = code_.architecture().stack_pointer;
  if (after_call != nullptr && std::ranges::any_of(ways, [&](const SymbolicState* way) {
        return way->registers[sp] != after_call->registers[sp];
      })) {
    std::erase(ways, after_call);
  }
  SymbolicState state = ways.empty() ? evaluator_.AtEntry() : *ways[0];
  for (std::size_t way = 1; way < ways.size(); ++way) {
    ForEachValue(*ways[way], [&](Slot slot, ValueId value) {
      ValueId& own = PlaceIn(state, slot);
      if (own != value) own = own == kNoValue ? value : MergeOf(block, slot);
    });
  }
  for (const Slot& slot : changing_[block]) PlaceIn(state, slot) = MergeOf(block, slot);
  return state;
}

bool ValueFlow::FindLoopChanges(std::size_t block, std::span<const SymbolicState> outs) {
  const int sp = code_.architecture().stack_pointer;
  bool found = false;
  for (const std::size_t from : blocks_[block].from) {
    const bool is_false_return = code_[blocks_[from].end - 1].flow == Flow::kCall &&
                                 outs[from].registers[sp] != ins_[block].registers[sp];
    if (from < block || is_false_return) continue;
    ForEachValue(outs[from], [&](Slot slot, ValueId value) {
      if (ValueIn(ins_[block], slot) != value) found |= changing_[block].insert(slot).second;
    });
  }
  return found;
}

void ValueFlow::GatherMerges(std::size_t block, std::span<const SymbolicState> outs,
                             std::vector<TermId>& merges) {
  const CodeBlock& own = blocks_[block];
  if (own.from.size() + (block == 0 ? 1 : 0) < 2) return;
  const SymbolicState entry = block == 0 ? evaluator_.AtEntry() : SymbolicState{};
  ForEachValue(ins_[block], [&](Slot slot, ValueId value) {
    const Value& merged = evaluator_[value];
    if (merged.parts.size() != 1) return;
    Term& term = terms_[merged.parts[0].first];
    if (term.kind != Term::Kind::kMerge || term.at != own.first || MergeOf(block, slot) != value) {
      return;
    }
    std::vector<ValueId> sources = {ValueIn(entry, slot)};
    for (const std::size_t from : own.from) sources.push_back(ValueIn(outs[from], slot));
    std::ranges::sort(sources);
    sources.erase(std::unique(sources.begin(), sources.end()), sources.end());
    for (const ValueId source : sources) {
      if (source != kNoValue) term.sources.push_back(evaluator_[source]);
    }
    merges.push_back(merged.parts[0].first);
  });
}

void ValueFlow::AddUse(Use use) {
  use.value = terms_.Resolve(use.value);
  use.into = terms_.Resolve(use.into);
  if (use.kind == Use::Kind::kReturned && std::ranges::count(results_, use.value) == 0) {
    results_.push_back(use.value);
  }
  for (const TermId pointer : terms_.PointersIn(use.value)) uses_[pointer].push_back(use);
}

void ValueFlow::GatherUses(std::span<const TermId> merges) {
  const Architecture& architecture = code_.architecture();
  std::vector<Evaluator::Store> stores;
  std::vector<TermId> all_merges(merges.begin(), merges.end());
  for (std::size_t block = 0; block < blocks_.size(); ++block) {
    SymbolicState state = ins_[block];
    // No instruction stores a merge in its slot.
    for (const auto& [slot, value] : state.slots) {
      if (blocks_[block].from.size() < 2 || evaluator_[value].parts.size() != 1) continue;
      const Term& term = terms_[evaluator_[value].parts[0].first];
      if (term.kind == Term::Kind::kMerge && term.at == blocks_[block].first) {
        stores.push_back({term.at, Value::Of(slot.first, slot.second), value});
      }
    }
    for (std::size_t at = blocks_[block].first; at < blocks_[block].end; ++at) {
      const Instruction& step = code_[at];
      if (step.flow == Flow::kCall || IsTailCall(step)) {
        for (const int number : architecture.arguments) {
          AddUse({Use::Kind::kPassed, at, evaluator_[state.registers[number]], {}, number});
        }
      }
      evaluator_.Run(at, state, &stores);
      const bool returns = step.flow == Flow::kEnd && !step.Writes(architecture.result);
      if (returns || IsTailCall(step)) {
        AddUse({Use::Kind::kReturned, at, evaluator_[state.registers[architecture.result]]});
      }
      if (step.operation == Operation::kSelect) {
        all_merges.push_back(terms_.Intern(Term::Kind::kMerge, at, kNoRegister, -1));
      } else if (step.operation == Operation::kAnd || step.operation == Operation::kShiftRight) {
        all_merges.push_back(terms_.Intern(Term::Kind::kRounded, at, kNoRegister, -1));
      }
    }
  }
  for (const Evaluator::Store& store : stores) {
    AddUse({Use::Kind::kStored, store.at, evaluator_[store.value], store.address});
  }
  for (const TermId merge : all_merges) {
    if (terms_.IsSolved(merge)) continue;
    for (const Value& source : terms_[merge].sources) {
      AddUse({Use::Kind::kMerged, terms_[merge].at, source, Value::Of(merge)});
    }
  }
}

const SymbolicState* ValueFlow::StateBefore(std::size_t at) {
  if (at >= block_of_.size() || block_of_[at] == kUnreached) return nullptr;
  if (!cursor_at_ || *cursor_at_ > at || block_of_[*cursor_at_] != block_of_[at]) {
    cursor_ = ins_[block_of_[at]];
    cursor_at_ = blocks_[block_of_[at]].first;
  }
  for (; *cursor_at_ < at; ++*cursor_at_) evaluator_.Run(*cursor_at_, cursor_, nullptr);
  return &cursor_;
}

std::optional<Value> ValueFlow::RegisterBefore(int number, std::size_t at) {
  const SymbolicState* state = StateBefore(at);
  if (state == nullptr || state->registers[number] == kNoValue) return std::nullopt;
  return terms_.Resolve(evaluator_[state->registers[number]]);
}

std::optional<Value> ValueFlow::ContentBefore(const Value& address, std::size_t at) {
  const SymbolicState* state = StateBefore(at);
  if (state == nullptr) return std::nullopt;
  return terms_.Resolve(evaluator_[evaluator_.Read(address, *state)]);
}

std::optional<Value> ValueFlow::AddressOf(std::size_t at) {
  const SymbolicState* state = StateBefore(at);
  const std::optional<Value> address =
      state == nullptr ? std::nullopt : evaluator_.AddressOf(at, *state);
  return address ? std::optional(terms_.Resolve(*address)) : std::nullopt;
}

std::optional<Value> ValueFlow::Usual(int number) {
  const auto [known, is_new] = usual_.try_emplace(number);
  if (!is_new) return known->second;
  std::map<ValueId, std::size_t> counts;
  for (std::size_t at = 0; at < code_.size(); ++at) {
    if (const SymbolicState* state = StateBefore(at)) ++counts[state->registers[number]];
  }
  const auto most = std::ranges::max_element(counts, {}, [](auto& count) { return count.second; });
  if (most != counts.end() && most->first != kNoValue) {
    known->second = terms_.Resolve(evaluator_[most->first]);
  }
  return known->second;
}

std::span<const ValueFlow::Use> ValueFlow::UsesOf(TermId term) const {
  const auto found = uses_.find(term);
  return found == uses_.end() ? std::span<const Use>() : found->second;
}

}  // namespace stallprof::binary
