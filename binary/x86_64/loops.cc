#include "binary/x86_64/loops.h"

#include <array>
#include <cstdlib>
#include <set>
#include <tuple>
#include <vector>

namespace stallprof::binary::x86_64 {
namespace {

using Flow = Instruction::Flow;
using Step = std::optional<std::int64_t>;  // How much a value grows in each turn.
using Steps = std::array<Step, 16>;

constexpr std::size_t kLongestLoop = 512;
constexpr std::int64_t kLargestStep = std::int64_t{1} << 30;

Step Sum(Step left, Step right, std::int64_t factor = 1) {
  if (!left || !right || std::abs(*right) > kLargestStep || std::abs(factor) > kLargestStep) {
    return std::nullopt;
  }
  return *left + *right * factor;
}

Step StepOf(const MemoryOperand& memory, const Steps& steps) {
  if (memory.has_vector_index) return std::nullopt;
  return Sum(memory.base == kNoRegister ? 0 : steps[memory.base],
             memory.index == kNoRegister ? 0 : steps[memory.index], memory.scale);
}

// The constant that an instruction adds to its first operand, if that is all that it does.
Step Increment(const Instruction& instruction) {
  const bool by_constant = instruction.second.kind == Operand::Kind::kImmediate;
  if (instruction.mnemonic == ZYDIS_MNEMONIC_INC) return 1;
  if (instruction.mnemonic == ZYDIS_MNEMONIC_DEC) return -1;
  if (instruction.mnemonic == ZYDIS_MNEMONIC_ADD && by_constant)
    return instruction.second.immediate;
  if (instruction.mnemonic == ZYDIS_MNEMONIC_SUB && by_constant)
    return -instruction.second.immediate;
  if (instruction.mnemonic == ZYDIS_MNEMONIC_LEA && instruction.memory->index == kNoRegister &&
      instruction.memory->base == instruction.first.number) {
    return instruction.memory->displacement;
  }
  return std::nullopt;
}

Step StepOfResult(const Instruction& instruction, const Steps& steps) {
  const auto step_of = [&steps](const Operand& operand) -> Step {
    if (operand.kind == Operand::Kind::kImmediate) return 0;
    return operand.kind == Operand::Kind::kRegister ? steps[operand.number] : std::nullopt;
  };
  const Step first = step_of(instruction.first);
  const Step second = step_of(instruction.second);
  if (Increment(instruction)) return first;
  switch (instruction.mnemonic) {
    case ZYDIS_MNEMONIC_MOV:
    case ZYDIS_MNEMONIC_MOVSXD:
    case ZYDIS_MNEMONIC_MOVZX:
      return second;
    case ZYDIS_MNEMONIC_LEA:
      return StepOf(*instruction.memory, steps);
    case ZYDIS_MNEMONIC_ADD:
      return Sum(first, second);
    case ZYDIS_MNEMONIC_SUB:
      return Sum(first, second, -1);
    case ZYDIS_MNEMONIC_AND:  // A mask only makes an index wrap around.
      return first == 0 ? second : second == 0 ? first : std::nullopt;
    case ZYDIS_MNEMONIC_SHL:
      if (instruction.second.kind != Operand::Kind::kImmediate) return std::nullopt;
      return Sum(0, first, std::int64_t{1} << (instruction.second.immediate & 31));
    case ZYDIS_MNEMONIC_IMUL:
      if (instruction.third.kind != Operand::Kind::kImmediate) return std::nullopt;
      return Sum(0, second, instruction.third.immediate);
    default:
      return std::nullopt;
  }
}

// Where a loaded pointer may be: in these registers, and in at most one stack slot.
struct Holders {
  std::uint16_t registers;
  std::optional<std::int64_t> slot;

  bool Has(int number) const { return number >= 0 && ((registers >> number) & 1) != 0; }
};

bool IsPointerLoad(const Instruction& instruction) {
  return instruction.mnemonic == ZYDIS_MNEMONIC_MOV && instruction.first.bits == 64 &&
         instruction.second.kind == Operand::Kind::kMemory;
}

Holders After(const Instruction& step, const MemoryOperand& load, Holders holders) {
  const bool on_stack = step.memory && step.memory->index == kNoRegister &&
                        (step.memory->base == kRsp || step.memory->base == kRbp) &&
                        !holders.Has(step.memory->base);
  bool passes_on = false;
  if (IsPointerLoad(step)) {
    passes_on =
        on_stack ? holders.slot == step.memory->displacement
                 : holders.Has(step.memory->base) && step.memory->displacement == load.displacement;
  } else if (step.mnemonic == ZYDIS_MNEMONIC_MOV && step.first.bits == 64) {
    passes_on = holders.Has(step.second.number);
    if (on_stack && passes_on) holders.slot = step.memory->displacement;
    if (on_stack && !passes_on && holders.slot == step.memory->displacement) holders.slot.reset();
  }
  holders.registers &= ~step.written;
  if (passes_on) holders.registers |= step.written;
  return holders;
}

}  // namespace

std::optional<std::int64_t> StrideOf(const FunctionCode& code, std::size_t index) {
  std::size_t last = index;
  while (last < code.size() && last - index < kLongestLoop &&
         !(code[last].target && *code[last].target <= index)) {
    ++last;
  }
  if (last == code.size() || !code[last].target || *code[last].target > index ||
      !code[index].memory) {
    return std::nullopt;
  }
  const std::size_t first = *code[last].target;

  Steps steps;
  steps.fill(0);
  for (std::size_t at = first; at <= last; ++at) {
    for (int number = 0; number < std::ssize(steps); ++number) {
      if (!code[at].Writes(number)) continue;
      steps[number] =
          Sum(steps[number], code[at].first.number == number ? Increment(code[at]) : std::nullopt);
    }
  }
  for (std::size_t at = first; at < index; ++at) {
    if (code[at].mnemonic == ZYDIS_MNEMONIC_CDQE) continue;
    const Step result = StepOfResult(code[at], steps);
    for (int number = 0; number < std::ssize(steps); ++number) {
      if (code[at].Writes(number))
        steps[number] = code[at].first.number == number ? result : Step();
    }
  }
  return StepOf(*code[index].memory, steps);
}

bool ChasesPointers(const FunctionCode& code, std::size_t index) {
  constexpr std::size_t kMaxVisits = 400;
  const Instruction& load = code[index];
  if (!IsPointerLoad(load)) return false;
  std::vector<std::pair<std::size_t, Holders>> open = {{index + 1, {load.written, std::nullopt}}};
  std::set<std::tuple<std::size_t, std::uint16_t, std::optional<std::int64_t>>> seen;
  for (std::size_t next = 0; next < open.size() && seen.size() < kMaxVisits; ++next) {
    const auto [at, holders] = open[next];
    if (at == index && holders.Has(load.memory->base)) return true;
    if (at == index || at >= code.size() || (holders.registers == 0 && !holders.slot) ||
        !seen.emplace(at, holders.registers, holders.slot).second) {
      continue;
    }
    const Instruction& step = code[at];
    const Holders after = After(step, *load.memory, holders);
    if (step.target) open.emplace_back(*step.target, after);
    if (step.flow != Flow::kJump && step.flow != Flow::kEnd) open.emplace_back(at + 1, after);
  }
  return false;
}

}  // namespace stallprof::binary::x86_64
