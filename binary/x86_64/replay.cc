#include "binary/x86_64/replay.h"

namespace stallprof::binary::x86_64 {
namespace {

constexpr std::size_t kMaxInstructions = 16;

std::uint64_t ZeroExtended(std::uint64_t value, int bits) {
  return bits >= 64 ? value : value & ((std::uint64_t{1} << bits) - 1);
}

std::uint64_t SignExtended(std::uint64_t value, int bits) {
  return static_cast<std::int64_t>(value << (64 - bits)) >> (64 - bits);
}

std::optional<std::uint64_t> Compute(ZydisMnemonic mnemonic, std::uint64_t left,
                                     std::uint64_t right, int bits) {
  const std::uint64_t shift = right & (bits - 1);
  switch (mnemonic) {
    case ZYDIS_MNEMONIC_ADD:
      return left + right;
    case ZYDIS_MNEMONIC_SUB:
      return left - right;
    case ZYDIS_MNEMONIC_AND:
      return left & right;
    case ZYDIS_MNEMONIC_OR:
      return left | right;
    case ZYDIS_MNEMONIC_XOR:
      return left ^ right;
    case ZYDIS_MNEMONIC_IMUL:
      return left * right;
    case ZYDIS_MNEMONIC_SHL:
    case ZYDIS_MNEMONIC_SHLX:
      return left << shift;
    case ZYDIS_MNEMONIC_SHR:
    case ZYDIS_MNEMONIC_SHRX:
      return left >> shift;
    case ZYDIS_MNEMONIC_SAR:
    case ZYDIS_MNEMONIC_SARX:
      return static_cast<std::int64_t>(SignExtended(left, bits)) >> shift;
    default:
      return std::nullopt;
  }
}

}  // namespace

Replay::Replay(const FunctionCode& code, std::size_t last, const MachineState& state)
    : code_(code), first_(last), last_(last), state_(state) {
  while (last - first_ < kMaxInstructions && code.FallsInto(first_) &&
         code.JumpsTo(first_).empty() && code[first_ - 1].flow != Instruction::Flow::kCall) {
    --first_;
  }
}

bool Replay::Survives(int number, std::size_t from) const {
  for (std::size_t index = from; index <= last_; ++index) {
    if (code_[index].Writes(number)) return false;
  }
  return true;
}

std::optional<std::uint64_t> Replay::RegisterBefore(int number, std::size_t index) const {
  if (Survives(number, index)) return state_.registers[number];
  while (index-- > first_) {
    const Instruction& earlier = code_[index];
    if (earlier.Writes(number)) {
      return earlier.first.number == number || earlier.mnemonic == ZYDIS_MNEMONIC_CDQE
                 ? ResultOf(index)
                 : std::nullopt;
    }
    // A copy that was made of it may still be there.
    if (earlier.mnemonic == ZYDIS_MNEMONIC_MOV && earlier.second.number == number &&
        earlier.first.kind == Operand::Kind::kRegister && earlier.first.bits == 64 &&
        Survives(earlier.first.number, index + 1)) {
      return state_.registers[earlier.first.number];
    }
  }
  return std::nullopt;
}

std::optional<std::uint64_t> Replay::AddressOf(const MemoryOperand& memory,
                                               std::size_t index) const {
  const auto part = [&](int number) {
    return number == kNoRegister ? std::optional<std::uint64_t>(0) : RegisterBefore(number, index);
  };
  const std::optional<std::uint64_t> base = part(memory.base);
  const std::optional<std::uint64_t> element = part(memory.index);
  if (!base || !element || memory.has_vector_index) return std::nullopt;
  return *base + *element * memory.scale + memory.displacement +
         (memory.in_module ? state_.load_bias : 0);
}

std::optional<std::uint64_t> Replay::ValueOf(const Operand& operand, std::size_t index) const {
  if (operand.kind == Operand::Kind::kImmediate) return operand.immediate;
  if (operand.kind != Operand::Kind::kRegister) return std::nullopt;
  const std::optional<std::uint64_t> value = RegisterBefore(operand.number, index);
  return value ? std::optional(ZeroExtended(*value, operand.bits)) : std::nullopt;
}

std::optional<std::uint64_t> Replay::ResultOf(std::size_t index) const {
  const Instruction& step = code_[index];
  const auto sign_extended = [&](const Operand& operand) {
    const std::optional<std::uint64_t> value = ValueOf(operand, index);
    return value ? std::optional(SignExtended(*value, operand.bits)) : std::nullopt;
  };
  if (step.mnemonic == ZYDIS_MNEMONIC_CDQE) return sign_extended({Operand::Kind::kRegister, 0, 32});
  if (step.first.bits < 32) return std::nullopt;  // The rest of the register stays as it was.

  std::optional<std::uint64_t> result;
  if (step.mnemonic == ZYDIS_MNEMONIC_MOV || step.mnemonic == ZYDIS_MNEMONIC_MOVZX) {
    result = ValueOf(step.second, index);
  } else if (step.mnemonic == ZYDIS_MNEMONIC_MOVSX || step.mnemonic == ZYDIS_MNEMONIC_MOVSXD) {
    result = sign_extended(step.second);
  } else if (step.mnemonic == ZYDIS_MNEMONIC_LEA) {
    result = AddressOf(*step.memory, index);
  } else if (step.mnemonic == ZYDIS_MNEMONIC_XOR && step.first.number == step.second.number) {
    result = 0;
  } else {
    const bool has_three = step.third.kind != Operand::Kind::kOther;
    const std::optional<std::uint64_t> left = ValueOf(has_three ? step.second : step.first, index);
    const std::optional<std::uint64_t> right = ValueOf(has_three ? step.third : step.second, index);
    if (left && right) result = Compute(step.mnemonic, *left, *right, step.first.bits);
  }
  return result ? std::optional(ZeroExtended(*result, step.first.bits)) : std::nullopt;
}

}  // namespace stallprof::binary::x86_64
