#include "binary/data/evaluator.h"

#include <algorithm>
#include <bit>
#include <string_view>

namespace stallprof::binary {
namespace {

using Flow = Instruction::Flow;
using Kind = Term::Kind;
using Role = Operand::Kind;

constexpr std::int64_t kWord = 8;
constexpr int kSecondWord = kAllRegisters - kGeneralRegisters;
constexpr std::size_t kMostSlots = 256;
constexpr int kLargestShift = 20;
constexpr std::int64_t kLargestAlignment = std::int64_t{1} << 22;

bool ReturnsFirstArgument(std::string_view name) {
  constexpr std::array<std::string_view, 8> kNames = {
      "memset",  "memcpy",       "memmove",      "strcpy",
      "strncpy", "__memset_chk", "__memcpy_chk", "__memmove_chk"};
  return std::ranges::count(kNames, name) != 0;
}

}  // namespace

bool IsTailCall(const Instruction& instruction) {
  return instruction.flow == Flow::kJump && !instruction.target &&
         (instruction.target_address || (instruction.memory && instruction.memory->in_module));
}

Evaluator::Evaluator(const FunctionCode& code, Imports& imports, Terms& terms)
    : code_(code), architecture_(code.architecture()), imports_(imports), terms_(terms) {}

ValueId Evaluator::Intern(const Value& value) {
  const auto [known, is_new] = ids_.try_emplace(value, values_.size());
  if (is_new) values_.push_back(value);
  return known->second;
}

SymbolicState Evaluator::AtEntry() {
  SymbolicState state;
  for (int number = 0; number < std::ssize(architecture_.dwarf_numbers); ++number) {
    state.registers[number] = Intern(Value::Of(terms_.Intern(Kind::kEntry, 0, number)));
  }
  state.registers[architecture_.stack_pointer] = Intern(Value::Of(terms_.Intern(Kind::kStack)));
  return state;
}

Value Evaluator::Number(std::size_t at, std::int64_t which) {
  return Value::Of(terms_.Intern(Kind::kNumber, at, which));
}

Value Evaluator::Derived(Kind kind, std::size_t at, std::vector<Value> sources, std::int64_t unit) {
  const TermId id = terms_.Intern(kind, at, kNoRegister, -1);
  terms_[id].sources = std::move(sources);
  terms_[id].unit = unit;
  return Value::Of(id);
}

Value Evaluator::Scaled(const Value& value, std::int64_t factor, std::size_t at) {
  if (factor > Value::kLargestFactor || factor < -Value::kLargestFactor) return Number(at, 0);
  return terms_.Shortened(Value().Plus(value, factor), at, 0);
}

Value Evaluator::General(int number, std::size_t at, const SymbolicState& state) {
  const bool is_known = number < kGeneralRegisters && state.registers[number] != kNoValue;
  return is_known ? values_[state.registers[number]] : Number(at, 1 + number);
}

std::optional<Value> Evaluator::AddressOf(std::size_t at, const SymbolicState& state) {
  if (!code_[at].memory) return std::nullopt;
  const MemoryOperand& memory = *code_[at].memory;
  Value address{{}, memory.displacement};
  if (!address.IsModest()) return std::nullopt;
  if (memory.in_module) address = address.Plus(Value::Of(terms_.Intern(Kind::kModule)));
  if (memory.is_thread_local) address = address.Plus(Value::Of(terms_.Intern(Kind::kThread)));
  if (memory.base != kNoRegister) address = address.Plus(General(memory.base, at, state));
  if (memory.index != kNoRegister) {
    address = address.Plus(Scaled(General(memory.index, at, state), memory.scale, at));
  }
  return terms_.Shortened(address, at, 1);
}

std::optional<SymbolicState::Slot> Evaluator::SlotAt(const Value& address) const {
  if (address.parts.size() != 1 || address.parts[0].second != 1 ||
      terms_[address.parts[0].first].kind != Kind::kStack) {
    return std::nullopt;
  }
  return SymbolicState::Slot{address.parts[0].first, address.offset};
}

ValueId Evaluator::Loaded(const Value& address, std::size_t since) {
  const TermId id = terms_.Intern(Kind::kLoad, since, Intern(address));
  if (terms_[id].sources.empty()) terms_[id].sources = {address};
  return Intern(Value::Of(id));
}

ValueId Evaluator::Read(const Value& address, const SymbolicState& state) {
  if (const std::optional<SymbolicState::Slot> slot = SlotAt(address)) {
    if (const ValueId known = state.ValueOf(*slot); known != kNoValue) return known;
  } else if (address.parts.size() == 1 && address.parts[0].second == 1) {
    const TermId base = address.parts[0].first;
    // On x86-64 a thread's first word points to itself.
    if (terms_[base].kind == Kind::kThread && address.offset == 0) return Intern(address);
    const ImportSlot* import =
        terms_[base].kind == Kind::kModule ? imports_.InSlot(address.offset) : nullptr;
    if (import != nullptr && import->address != 0 && import->address < Value::kLargestOffset) {
      return Intern(Value::Of(base, static_cast<std::int64_t>(import->address)));
    }
  }
  return Loaded(address, 0);
}

Value Evaluator::Input(std::size_t which, std::size_t at, const SymbolicState& state) {
  const Operand& operand = code_[at].inputs[which];
  std::optional<Value> value;
  if (operand.kind == Role::kImmediate) {
    value = Value{{}, operand.immediate};
  } else if (operand.kind == Role::kRegister && operand.bits >= 32) {
    value = General(operand.number, at, state);
  } else if (operand.kind == Role::kVector && state.registers[operand.number] != kNoValue) {
    value = values_[state.registers[operand.number]];
  } else if (operand.kind == Role::kMemory && operand.bits >= 64) {
    if (const auto address = AddressOf(at, state)) value = values_[Read(*address, state)];
  }
  if (!value || !value->IsModest() || operand.shift > kLargestShift) {
    return Number(at, kAllRegisters + 1 + static_cast<std::int64_t>(which));
  }
  return operand.shift <= 0 ? *value : Scaled(*value, std::int64_t{1} << operand.shift, at);
}

Evaluator::Words Evaluator::WordsOf(std::size_t which, std::size_t at, const SymbolicState& state) {
  const Operand& operand = code_[at].inputs[which];
  if (operand.kind == Role::kVector) {
    return {state.registers[operand.number], state.registers[operand.number + kSecondWord]};
  }
  if (operand.kind == Role::kNone || operand.kind == Role::kOther) return {};
  Words words = {Intern(Input(which, at, state))};
  if (operand.kind == Role::kMemory && operand.bits >= 128) {
    if (const auto address = AddressOf(at, state)) words[1] = Read(address->Plus(kWord), state);
  }
  return words;
}

std::optional<Value> Evaluator::Arithmetic(std::size_t at, const SymbolicState& state) {
  const Operation operation = code_[at].operation;
  if (operation == Operation::kAddressOf) return AddressOf(at, state);
  if (operation == Operation::kOther || operation == Operation::kNothing) return std::nullopt;
  Value left = Input(0, at, state);
  Value right = Input(1, at, state);
  const bool is_shift = right.parts.empty() && right.offset >= 0 && right.offset <= kLargestShift;
  switch (operation) {
    case Operation::kAdd:
      return left.Plus(right);
    case Operation::kSubtract:
      return left.Plus(right, -1);
    case Operation::kMultiply:
    case Operation::kMultiplyAdd: {
      if (left.parts.empty()) std::swap(left, right);
      const std::int64_t least = std::gcd(left.Step(), left.offset) % Value::kLargestFactor *
                                 (std::gcd(right.Step(), right.offset) % Value::kLargestFactor);
      const Value product = right.parts.empty()
                                ? Scaled(left, right.offset, at)
                                : Scaled(Number(at, 0), std::max<std::int64_t>(least, 1), at);
      return operation == Operation::kMultiply ? product : product.Plus(Input(2, at, state));
    }
    case Operation::kShiftLeft:
      if (!is_shift) return std::nullopt;
      return Scaled(left, std::int64_t{1} << right.offset, at);
    case Operation::kShiftRight:
      if (!is_shift || right.offset == 0 || terms_.PointersIn(left).empty()) return std::nullopt;
      return Derived(Kind::kRounded, at, {left}, std::int64_t{1} << right.offset);
    case Operation::kAnd:
      if (!right.parts.empty() || right.offset == 0) return std::nullopt;
      if (right.offset < 0 && right.offset >= -kLargestAlignment && code_[at].result.bits == 64 &&
          !terms_.PointersIn(left).empty()) {
        return Derived(Kind::kRounded, at, {left});
      }
      return Scaled(Number(at, 0), right.offset & -right.offset, at);
    case Operation::kSelect:
      return Derived(Kind::kMerge, at, {left, right});
    default:
      return std::nullopt;
  }
}

Evaluator::Words Evaluator::ResultOf(std::size_t at, const SymbolicState& state) {
  const Instruction& step = code_[at];
  if (step.result.kind == Role::kRegister && step.result.bits < 32) return {};
  if (step.operation == Operation::kMove) return WordsOf(0, at, state);
  if (step.result.kind != Role::kVector) {
    const std::optional<Value> value = Arithmetic(at, state);
    return {value ? Intern(terms_.Shortened(*value, at, 2)) : kNoValue};
  }
  // Compilers put two pointers in a vector to store them at once. Little else is done to pointers
  // there, so an operation that is neither arithmetic nor a shuffle is taken for that.
  const std::array<Operand, 3>& inputs = step.inputs;
  const bool shuffles = inputs[1].kind == Role::kImmediate ||
                        (inputs[1].kind == Role::kVector && inputs[2].kind == Role::kImmediate);
  if (step.flops != 0 || step.vector_bits != 0) return {};
  const Words first = WordsOf(0, at, state);
  if (step.result.bits > 128 && inputs[1].kind != Role::kNone) return first;
  if (shuffles) return {};
  if (inputs[1].kind != Role::kNone) return {first[0], WordsOf(1, at, state)[0]};
  return inputs[0].kind == Role::kMemory ? Words{} : Words{first[0], first[0]};
}

void Evaluator::Write(const Store& store, int bytes, SymbolicState& state,
                      std::vector<Store>* stores) {
  // A constant is forgotten, since it is often what a callee is about to replace.
  const bool is_kept = bytes >= kWord && !values_[store.value].parts.empty();
  if (is_kept && stores != nullptr) stores->push_back(store);
  const std::optional<SymbolicState::Slot> slot = SlotAt(store.address);
  if (!slot) return;
  state.slots.erase(
      SymbolicState::From(state.slots, {slot->first, slot->second - kWord + 1}),
      SymbolicState::From(state.slots, {slot->first, slot->second + std::max(bytes, 1)}));
  if (is_kept && state.slots.size() < kMostSlots) state.PlaceOf(*slot) = store.value;
}

// A register that a call may change keeps its value, but for those that carry results: code reads
// one afterwards only if the compiler knew that the callee leaves it alone.
void Evaluator::Call(std::size_t at, SymbolicState& state) {
  constexpr std::size_t kResultArguments = 3;
  const ImportSlot* callee = imports_.CalledBy(code_[at], architecture_);
  const ValueId result = callee != nullptr && ReturnsFirstArgument(callee->name)
                             ? state.registers[architecture_.arguments[0]]
                             : Intern(Value::Of(terms_.Intern(Kind::kResult, at)));
  for (std::size_t i = 0; i < architecture_.arguments.size(); ++i) {
    ValueId& argument = state.registers[architecture_.arguments[i]];
    const std::optional<SymbolicState::Slot> slot = SlotAt(values_[argument]);
    if (slot && state.slots.size() < kMostSlots) {
      state.PlaceOf(*slot) = Loaded(values_[argument], at + 1);
    }
    if (slot || i < kResultArguments) argument = kNoValue;
  }
  std::fill(state.registers.begin() + kGeneralRegisters, state.registers.end(), kNoValue);
  state.registers[architecture_.result] = result;
}

// These show one operand, and move the stack pointer besides.
bool Evaluator::PushOrPop(std::size_t at, SymbolicState& state, std::vector<Store>* stores) {
  const Instruction& step = code_[at];
  const int sp = architecture_.stack_pointer;
  if (step.operation != Operation::kOther || !step.Writes(sp) || step.result.IsRegister(sp) ||
      (step.memory && step.memory->base_step != 0)) {
    return false;
  }
  const Value top = General(sp, at, state);
  if (step.result.kind == Role::kRegister) {
    state.registers[step.result.number] = Read(top, state);
    state.registers[sp] = Intern(top.Plus(kWord));
  } else if (step.inputs[0].kind != Role::kNone) {
    Write({at, top.Plus(-kWord), WordsOf(0, at, state)[0]}, kWord, state, stores);
    state.registers[sp] = Intern(top.Plus(-kWord));
  } else {
    return false;
  }
  return true;
}

void Evaluator::SetRegister(int number, Words words, std::size_t at, SymbolicState& state) {
  if (number >= kGeneralRegisters) {
    state.registers[number + kSecondWord] = words[1];
  } else if (number == architecture_.stack_pointer && !SlotAt(values_[words[0]])) {
    words[0] = Intern(Value::Of(terms_.Intern(Kind::kStack, at + 1)));
  } else if (words[0] == kNoValue) {
    words[0] = Intern(Number(at, -3 - number));
  }
  state.registers[number] = words[0];
}

void Evaluator::Run(std::size_t at, SymbolicState& state, std::vector<Store>* stores) {
  const Instruction& step = code_[at];
  if (step.flow == Flow::kCall || IsTailCall(step)) return Call(at, state);
  if (step.flow != Flow::kNext || (step.written == 0 && !step.stores)) return;
  if (PushOrPop(at, state, stores)) return;
  const Words words = step.repeats ? Words{} : ResultOf(at, state);
  const std::optional<Value> address = AddressOf(at, state);
  const bool is_pair = step.paired != kNoRegister && address;
  // The second of a pair lies one register above the first.
  const int width = (step.loads ? step.result.bits : step.inputs[0].bits) / 8;
  const ValueId second =
      is_pair && step.loads && width >= kWord ? Read(address->Plus(width), state) : kNoValue;
  if (step.stores && address) {
    const int bytes = is_pair ? width : step.memory->bytes;
    Write({at, *address, words[0]}, bytes, state, stores);
    if (bytes >= 2 * kWord) Write({at, address->Plus(kWord), words[1]}, kWord, state, stores);
    if (is_pair) {
      Write({at, address->Plus(width), state.registers[step.paired]}, width, state, stores);
    }
  }
  const bool has_result = step.result.kind == Role::kRegister || step.result.kind == Role::kVector;
  for (RegisterSet left = step.written; left != 0; left &= left - 1) {
    const int number = std::countr_zero(left);
    Words value{};
    if (has_result && number == step.result.number) {
      value = words;
    } else if (number == step.paired && step.loads) {
      value = {second};
    } else if (step.memory && number == step.memory->base && step.memory->base_step != 0) {
      value = {Intern(General(number, at, state).Plus(step.memory->base_step))};
    } else if (step.memory && number == step.memory->base &&
               step.memory->step_register != kNoRegister) {
      const Value stepped =
          General(number, at, state).Plus(General(step.memory->step_register, at, state));
      value = {Intern(terms_.Shortened(stepped, at, 3))};
    }
    SetRegister(number, value, at, state);
  }
}

}  // namespace stallprof::binary
