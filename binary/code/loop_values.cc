#include "binary/code/loop_values.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <array>
#include <bit>

namespace stallprof::binary {
namespace {

using Kind = Operand::Kind;

constexpr std::size_t kMostVariables = 128;  // Further ones are read as any memory is.
constexpr std::size_t kMostTerms = 8;
constexpr std::size_t kMostTraced = 512;
constexpr int kDeepestStep = 32;

// An unrolled loop sets the low bits of its counter to number the copies.
constexpr std::int64_t kLargestCopyOffset = 255;

}  // namespace

LoopValues::LoopValues(const FunctionCode& code, const ControlFlow& flow, std::size_t loop)
    : code_(code), flow_(flow), loop_(loop) {
  const std::vector<std::size_t>& blocks = flow.loops()[loop].blocks;
  for (const std::size_t block : blocks) {
    for (auto at = flow.blocks()[block].first; at <= flow.blocks()[block].last; ++at) {
      written_ |= code[at].written;
    }
  }
  // Arguments that are pushed for a call are gone again before the turn ends.
  written_ &= ~SetOf(code.architecture().stack_pointer);
  for (const std::size_t block : blocks) {
    for (auto at = flow.blocks()[block].first; at <= flow.blocks()[block].last; ++at) {
      const std::optional<Variable> variable = VariableOf(code[at]);
      if (variable && code[at].stores && variables_.size() < kMostVariables) {
        variables_.try_emplace(*variable, kAllRegisters + variables_.size());
      }
    }
  }
  for (const bool is_written : WrittenIn(blocks)) {
    sources_.push_back({Source::Kind::kStart, is_written});
  }
  RunTurn();
}

std::optional<LoopValues::Variable> LoopValues::VariableOf(const Instruction& instruction) const {
  if (!instruction.accesses_memory() || !instruction.memory) return std::nullopt;
  const MemoryOperand& memory = *instruction.memory;
  if (memory.index != kNoRegister || (written_ & SetOf(memory.base)) != 0) return std::nullopt;
  return Variable{memory.base, memory.displacement};
}

std::vector<bool> LoopValues::WrittenIn(std::span<const std::size_t> blocks) const {
  std::vector<bool> places(kAllRegisters + variables_.size());
  RegisterSet registers = 0;
  for (const std::size_t block : blocks) {
    for (auto at = flow_.blocks()[block].first; at <= flow_.blocks()[block].last; ++at) {
      registers |= code_[at].written & written_;
      const std::optional<Variable> variable = VariableOf(code_[at]);
      if (variable && code_[at].stores && variables_.contains(*variable)) {
        places[variables_.at(*variable)] = true;
      }
    }
  }
  for (int number = 0; number < kAllRegisters; ++number) {
    places[number] = (registers & SetOf(number)) != 0;
  }
  return places;
}

void LoopValues::RunTurn() {
  const std::vector<std::size_t>& blocks = flow_.loops()[loop_].blocks;
  absl::flat_hash_map<std::size_t, State> waiting;
  for (Unknown place = 0; place < sources_.size(); ++place) {
    waiting[blocks[0]].push_back(LinearSum::Of(place));
  }
  absl::flat_hash_set<std::size_t> ahead(blocks.begin(), blocks.end());
  for (const std::size_t index : blocks) {
    const ControlFlow::Block& block = flow_.blocks()[index];
    auto arrived = waiting.extract(index);
    if (index != blocks[0]) ahead.erase(index);
    if (!arrived) continue;
    State& state = arrived.mapped();
    const std::vector<std::size_t>& own_loop = flow_.loops()[*block.loop].blocks;
    if (block.loop != loop_ && own_loop[0] == index) {
      const std::vector<bool> changed = WrittenIn(own_loop);
      for (std::size_t place = 0; place < state.size(); ++place) {
        if (changed[place]) state[place] = Make(Source::Kind::kOther, {state[place]}, true);
      }
    }
    for (std::size_t at = block.first; at <= block.last; ++at) {
      if (block.loop == loop_ && code_[at].accesses_memory() && code_[at].memory) {
        addresses_[at] = AddressOf(*code_[at].memory, state);
      }
      Run(code_[at], state);
    }
    for (const std::size_t& next : block.successors) {
      if (!ahead.contains(next)) continue;
      State& into = waiting[next];
      if (!into.empty()) {
        Merge(state, into);
      } else if (&next == &block.successors.back()) {
        into.swap(state);
      } else {
        into = state;
      }
    }
  }
  const State& next_turn = waiting[blocks[0]];
  for (Unknown place = 0; place < next_turn.size(); ++place) {
    if (sources_[place].varies) sources_[place].inputs = {next_turn[place]};
  }
}

void LoopValues::Merge(const State& from, State& into) {
  for (std::size_t place = 0; place < from.size(); ++place) {
    if (into[place] != from[place]) into[place] = Either(into[place], from[place]);
  }
}

// A counter that only some turns advance still visits memory in order.
LinearSum LoopValues::Either(const LinearSum& one, const LinearSum& other) {
  const auto [low, high] = std::minmax(one.constant, other.constant);
  if (one.terms != other.terms || !Varies(one) || (low < 0 && high > 0)) {
    return Make(Source::Kind::kOther, {one, other}, true);
  }
  return {low < 0 ? low : high, one.terms};
}

LinearSum LoopValues::AddressOf(const MemoryOperand& memory, const State& state) const {
  LinearSum address{memory.displacement};
  if (memory.base != kNoRegister) address = address.Plus(state[memory.base]);
  if (memory.index != kNoRegister) address = address.Plus(state[memory.index], memory.scale);
  return address;
}

void LoopValues::Run(const Instruction& instruction, State& state) {
  const std::optional<Variable> variable = VariableOf(instruction);
  const auto place = variable ? variables_.find(*variable) : variables_.end();
  LinearSum loaded;
  if (instruction.loads && instruction.memory) {
    loaded = place != variables_.end()
                 ? state[place->second]
                 : Make(Source::Kind::kLoad, {AddressOf(*instruction.memory, state)});
  }
  const LinearSum result = Compute(instruction, state, loaded);
  if (instruction.stores && place != variables_.end()) state[place->second] = result;
  const MemoryOperand memory = instruction.memory.value_or(MemoryOperand());
  LinearSum step{memory.base_step};
  if (memory.step_register != kNoRegister) step = state[memory.step_register];
  const int stepped = step != LinearSum() ? memory.base : kNoRegister;
  for (RegisterSet left = instruction.written & written_; left != 0; left &= left - 1) {
    const int number = std::countr_zero(left);
    if (number == instruction.result.number) {
      state[number] = result;
    } else if (number == stepped) {
      state[number] = state[number].Plus(step);
    } else {
      state[number] = Make(Source::Kind::kOther, {result});
    }
  }
}

LinearSum LoopValues::Compute(const Instruction& instruction, const State& state,
                              const LinearSum& loaded) {
  std::array<LinearSum, 3> in;
  bool is_understood = true;
  for (std::size_t i = 0; i < in.size(); ++i) {
    const Operand& operand = instruction.inputs[i];
    if (operand.kind == Kind::kImmediate) in[i] = {operand.immediate};
    if (operand.kind == Kind::kMemory) in[i] = loaded;
    if (operand.number != kNoRegister) {
      in[i] = state[operand.number].Times(std::int64_t{1} << (operand.shift & 63));
    }
    is_understood &= operand.kind != Kind::kOther && in[i].terms.size() <= kMostTerms;
  }
  const std::int64_t power = std::int64_t{1} << std::min<std::int64_t>(in[1].constant & 63, 62);
  switch (is_understood ? instruction.operation : Operation::kOther) {
    case Operation::kMove:
      return in[0];
    case Operation::kAddressOf:
      return AddressOf(*instruction.memory, state);
    case Operation::kAdd:
      return in[0].Plus(in[1]);
    case Operation::kSubtract:
      return in[0].Plus(in[1], -1);
    case Operation::kMultiply:
      return Multiply(in[0], in[1]);
    case Operation::kMultiplyAdd:
      return Multiply(in[0], in[1]).Plus(in[2]);
    case Operation::kAnd:  // A mask only makes an index wrap around.
      if (Varies(in[0]) != Varies(in[1])) {
        const std::size_t index = Varies(in[0]) ? 0 : 1;
        if (in[1 - index].constant >= 0 || !in[1 - index].is_constant()) return in[index];
      }
      break;
    case Operation::kOr:
      if (in[1].is_constant() && in[1].constant >= 0 && in[1].constant <= kLargestCopyOffset) {
        return in[0].Plus(in[1]);
      }
      break;
    case Operation::kShiftLeft:
      if (in[1].is_constant()) return in[0].Times(power);
      if (!Varies(in[1])) return Multiply(in[0], Make(Source::Kind::kOther, {in[1]}));
      break;
    case Operation::kShiftRight:
    case Operation::kShiftRightSigned:
      if (const auto part = in[0].DividedBy(power); part && in[1].is_constant()) return *part;
      break;
    case Operation::kSelect:
      return Either(in[0], in[1]);
    default:
      break;
  }
  std::vector<LinearSum> inputs = {loaded};
  for (RegisterSet left = instruction.read; left != 0; left &= left - 1) {
    inputs.push_back(state[std::countr_zero(left)]);
  }
  // What comes from the flags or from a call has inputs that are not followed.
  const bool has_hidden_input =
      instruction.flow == Instruction::Flow::kCall || (instruction.read == 0 && !instruction.loads);
  return Make(Source::Kind::kOther, std::move(inputs), has_hidden_input);
}

LinearSum LoopValues::Multiply(const LinearSum& left, const LinearSum& right) {
  if (left.is_constant()) return right.Times(left.constant);
  if (right.is_constant()) return left.Times(right.constant);
  if (Varies(left) && Varies(right)) return Make(Source::Kind::kOther, {left, right});
  // (i + 1) * n is i * n + n, so that neighbouring elements are seen to be so.
  const LinearSum& fixed = Varies(left) ? right : left;
  const LinearSum& other = Varies(left) ? left : right;
  LinearSum product = fixed.Times(other.constant);
  for (const auto& [unknown, factor] : other.terms) {
    product = product.Plus(Make(Source::Kind::kProduct, {LinearSum::Of(unknown), fixed}), factor);
  }
  return product;
}

LinearSum LoopValues::Make(Source::Kind kind, std::vector<LinearSum> inputs, bool always_varies) {
  const auto unknown = static_cast<Unknown>(sources_.size());
  if (kind != Source::Kind::kOther) {
    const auto [known, is_new] = repeatable_.try_emplace({kind, inputs}, unknown);
    if (!is_new) return LinearSum::Of(known->second);
  }
  const bool varies = always_varies || std::ranges::any_of(inputs, [this](const LinearSum& input) {
                        return Varies(input);
                      });
  sources_.push_back({kind, varies, std::move(inputs)});
  return LinearSum::Of(unknown);
}

bool LoopValues::Varies(const LinearSum& value) const {
  return std::ranges::any_of(value.terms,
                             [this](const auto& term) { return sources_[term.first].varies; });
}

std::optional<LinearSum> LoopValues::StepOf(const LinearSum& value, int depth) {
  LinearSum step;
  for (const auto& [unknown, factor] : value.terms) {
    const std::optional<LinearSum> own = StepOf(unknown, depth + 1);
    if (!own) return std::nullopt;
    step = step.Plus(*own, factor);
  }
  return step;
}

std::optional<LinearSum> LoopValues::StepOf(Unknown unknown, int depth) {
  if (!sources_[unknown].varies) return LinearSum();
  // Meeting an unknown again on the way to its own step finds nothing.
  if (depth > kDeepestStep || !steps_.try_emplace(unknown).second) return steps_[unknown];
  const Source source = sources_[unknown];
  std::optional<LinearSum> step;
  if (source.kind == Source::Kind::kProduct) {
    step = StepOf(source.inputs[0], depth);
    if (step) step = Multiply(*step, source.inputs[1]);
  } else if (source.kind == Source::Kind::kStart && !source.inputs.empty()) {
    step = source.inputs[0].Plus(LinearSum::Of(unknown), -1);
    if (Varies(*step)) step = StepOf(source.inputs[0], depth);  // It may trail another counter.
  }
  return steps_[unknown] = step;
}

std::vector<LinearSum::Unknown> LoopValues::LoadsBehind(const LinearSum& value,
                                                        bool through_loads) const {
  std::vector<Unknown> loads;
  std::vector<Unknown> open;
  absl::flat_hash_set<Unknown> seen;
  const auto add = [&](const LinearSum& sum) {
    for (const auto& [unknown, factor] : sum.terms) {
      if (sources_[unknown].varies && seen.insert(unknown).second) open.push_back(unknown);
    }
  };
  add(value);
  for (std::size_t i = 0; i < open.size() && i < kMostTraced; ++i) {
    const Source& source = sources_[open[i]];
    if (source.kind == Source::Kind::kLoad) loads.push_back(open[i]);
    if (source.kind != Source::Kind::kLoad || through_loads)
      std::ranges::for_each(source.inputs, add);
  }
  return loads;
}

LoopValues::Origin LoopValues::OriginOf(const LinearSum& value) {
  const std::vector<Unknown> loads = LoadsBehind(value, /*through_loads=*/false);
  for (const Unknown load : loads) {
    const auto [known, is_new] = feeds_itself_.try_emplace(load);
    if (is_new) {
      known->second = std::ranges::count(LoadsBehind(sources_[load].inputs[0], true), load) != 0;
    }
    if (known->second) return Origin::kOwnLoad;
  }
  return loads.empty() ? Origin::kArithmetic : Origin::kLoad;
}

}  // namespace stallprof::binary
