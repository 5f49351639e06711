#include "binary/code/replay.h"

#include <algorithm>

namespace stallprof::binary {
namespace {

constexpr std::size_t kMaxInstructions = 16;

std::uint64_t ZeroExtended(std::uint64_t value, int bits) {
  return bits >= 64 ? value : value & ((std::uint64_t{1} << bits) - 1);
}

std::uint64_t SignExtended(std::uint64_t value, int bits) {
  return static_cast<std::int64_t>(value << (64 - bits)) >> (64 - bits);
}

std::uint64_t Extended(std::uint64_t value, int bits, bool is_signed) {
  return is_signed ? SignExtended(value, bits) : ZeroExtended(value, bits);
}

std::optional<std::uint64_t> Compute(Operation operation, std::uint64_t left, std::uint64_t right,
                                     int bits) {
  const std::uint64_t shift = right & (bits - 1);
  switch (operation) {
    case Operation::kAdd:
      return left + right;
    case Operation::kSubtract:
      return left - right;
    case Operation::kAnd:
      return left & right;
    case Operation::kOr:
      return left | right;
    case Operation::kXor:
      return left ^ right;
    case Operation::kMultiply:
    case Operation::kMultiplyAdd:
      return left * right;
    case Operation::kShiftLeft:
      return left << shift;
    case Operation::kShiftRight:
      return left >> shift;
    case Operation::kShiftRightSigned:
      return static_cast<std::int64_t>(SignExtended(left, bits)) >> shift;
    default:
      return std::nullopt;
  }
}

// The one instruction that can have run just before.
std::optional<std::size_t> OnlyWayTo(const FunctionCode& code, std::size_t index) {
  const std::span<const std::size_t> jumps = code.JumpsTo(index);
  if (code.FallsInto(index)) {
    const bool is_known = jumps.empty() && code[index - 1].flow != Instruction::Flow::kCall;
    return is_known ? std::optional(index - 1) : std::nullopt;
  }
  const auto is_padding = [&code](std::size_t at) {
    return code[at].operation == Operation::kNothing;
  };
  std::size_t start = index;
  while (start > 0 && is_padding(start - 1)) --start;
  // A call leads to the function's start, and a switch's table to any label.
  const bool is_known = start > 0 && jumps.size() == 1 && !code.has_indirect_jump();
  return is_known ? std::optional(jumps[0]) : std::nullopt;
}

}  // namespace

Replay::Replay(const FunctionCode& code, std::size_t end, const MachineState& state)
    : code_(code), end_(end), state_(state) {
  for (std::optional<std::size_t> at = end - 1;
       at && way_back_.size() < std::min(end, kMaxInstructions + 1); at = OnlyWayTo(code, *at)) {
    way_back_.push_back(*at);
  }
}

const Instruction& Replay::Step(std::size_t index) const {
  const std::size_t back = end_ - 1 - index;
  return code_[index < end_ && back < way_back_.size() ? way_back_[back] : index];
}

bool Replay::Survives(int number, std::size_t from) const {
  for (std::size_t index = from; index < end_; ++index) {
    if (Step(index).Writes(number)) return false;
  }
  return true;
}

std::optional<std::uint64_t> Replay::RegisterBefore(int number, std::size_t index) const {
  if (Survives(number, index)) return state_.registers[number];
  const auto [known, is_new] = known_.try_emplace({number, index});
  if (is_new) known->second = Undo(number, index);
  if (is_new && !known->second) known->second = Redo(number, index);
  return known->second;
}

// Nothing unless all that instruction `index` does to the register is to add an amount that is
// still known.
std::optional<std::uint64_t> Replay::AddedTo(int number, std::size_t index) const {
  const Instruction& step = Step(index);
  const auto amount = [&](const Operand& operand) {
    const bool is_known =
        operand.kind != Operand::Kind::kRegister || Survives(operand.number, index);
    return is_known ? ValueOf(operand, index) : std::nullopt;
  };
  if (!step.result.IsRegister(number)) {
    if (!step.memory || step.memory->base != number || (step.loads && step.paired == number)) {
      return std::nullopt;
    }
    if (step.memory->base_step != 0) return step.memory->base_step;
    if (step.memory->step_register == kNoRegister) return std::nullopt;
    return amount({Operand::Kind::kRegister, step.memory->step_register, 64});
  }
  const Operand& own = step.inputs[0];
  if (!own.IsRegister(number) || own.bits != step.result.bits || own.bits < 32 || own.shift != 0) {
    return std::nullopt;
  }
  const std::optional<std::uint64_t> other = amount(step.inputs[1]);
  if (other && step.operation == Operation::kSubtract) return -*other;
  return step.operation == Operation::kAdd ? other : std::nullopt;
}

std::optional<std::uint64_t> Replay::Undo(int number, std::size_t from) const {
  std::uint64_t value = state_.registers[number];
  for (std::size_t index = end_; index-- > from;) {
    const Instruction& step = Step(index);
    if (!step.Writes(number)) continue;
    const std::optional<std::uint64_t> added = AddedTo(number, index);
    if (!added) return std::nullopt;
    value = ZeroExtended(value - *added, step.result.IsRegister(number) ? step.result.bits : 64);
  }
  return value;
}

std::optional<std::uint64_t> Replay::Redo(int number, std::size_t index) const {
  while (index-- > end_ - way_back_.size()) {
    const Instruction& earlier = Step(index);
    if (earlier.result.IsRegister(number)) return ResultOf(index);
    if (earlier.Writes(number)) {
      const std::optional<std::uint64_t> added = AddedTo(number, index);
      const std::optional<std::uint64_t> old = added ? Redo(number, index) : std::nullopt;
      return old ? std::optional(*old + *added) : std::nullopt;
    }
    // A copy that was made of it may still be there.
    const Operand& original = earlier.inputs[0];
    if (earlier.operation == Operation::kMove && original.IsRegister(number) &&
        original.bits == 64 && original.shift == 0 &&
        earlier.result.kind == Operand::Kind::kRegister) {
      if (const auto copy = Undo(earlier.result.number, index + 1)) return copy;
    }
  }
  return std::nullopt;
}

// The first lane stands for all. One that is masked off mostly holds 0 or a negative mark.
std::optional<std::uint64_t> Replay::FirstIndex(std::size_t index) const {
  const MemoryOperand& memory = *Step(index).memory;
  const std::uint64_t lane = state_.first_lanes[memory.index - kGeneralRegisters];
  const bool is_positive = static_cast<std::int64_t>(SignExtended(lane, memory.index_bits)) > 0;
  return is_positive && memory.scale != 0 && Survives(memory.index, index) ? std::optional(lane)
                                                                           : std::nullopt;
}

std::optional<std::uint64_t> Replay::AddressOf(std::size_t index) const {
  const MemoryOperand& memory = *Step(index).memory;
  const auto part = [&](int number) {
    return number == kNoRegister ? std::optional<std::uint64_t>(0) : RegisterBefore(number, index);
  };
  const std::optional<std::uint64_t> base = part(memory.base);
  const std::optional<std::uint64_t> element =
      memory.has_vector_index() ? FirstIndex(index) : part(memory.index);
  if (!base || !element) return std::nullopt;
  return *base + Extended(*element, memory.index_bits, memory.index_is_signed) * memory.scale +
         static_cast<std::uint64_t>(memory.displacement) *
             (memory.has_vector_index() ? 1 : ScaleOf(index)) +
         (memory.in_module ? state_.load_bias : 0);
}

std::optional<std::uint64_t> Replay::ValueOf(const Operand& operand, std::size_t index) const {
  if (operand.kind == Operand::Kind::kImmediate) {
    return static_cast<std::uint64_t>(operand.immediate) * ScaleOf(index);
  }
  if (operand.kind != Operand::Kind::kRegister) return std::nullopt;
  const std::optional<std::uint64_t> value = RegisterBefore(operand.number, index);
  if (!value) return std::nullopt;
  return Extended(*value, operand.bits, operand.is_signed) << operand.shift;
}

std::optional<std::uint64_t> Replay::ResultOf(std::size_t index) const {
  const Instruction& step = Step(index);
  if (step.result.bits < 32) return std::nullopt;  // The rest of the register stays as it was.
  std::optional<std::uint64_t> result;
  if (step.operation == Operation::kMove) {
    result = ValueOf(step.inputs[0], index);
  } else if (step.operation == Operation::kAddressOf) {
    result = AddressOf(index);
  } else if (const std::optional<std::uint64_t> left = ValueOf(step.inputs[0], index)) {
    const std::optional<std::uint64_t> right = ValueOf(step.inputs[1], index);
    if (right) result = Compute(step.operation, *left, *right, step.result.bits);
  }
  if (result && step.operation == Operation::kMultiplyAdd) {
    const std::optional<std::uint64_t> addend = ValueOf(step.inputs[2], index);
    result = addend ? std::optional(*result + *addend) : std::nullopt;
  }
  return result ? std::optional(ZeroExtended(*result, step.result.bits)) : std::nullopt;
}

}  // namespace stallprof::binary
