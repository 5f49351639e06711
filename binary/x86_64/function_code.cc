#include "binary/x86_64/function_code.h"

#include <Zydis/Zydis.h>

#include <algorithm>
#include <array>

namespace stallprof::binary::x86_64 {
namespace {

using Flow = Instruction::Flow;

int GeneralNumber(ZydisRegister name) {
  const ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);
  return whole >= ZYDIS_REGISTER_RAX && whole <= ZYDIS_REGISTER_R15 ? whole - ZYDIS_REGISTER_RAX
                                                                    : kNoRegister;
}

Operand Reduce(const ZydisDecodedOperand& operand) {
  switch (operand.type) {
    case ZYDIS_OPERAND_TYPE_REGISTER: {
      const ZydisRegister name = operand.reg.value;
      const bool is_high_byte = name >= ZYDIS_REGISTER_AH && name <= ZYDIS_REGISTER_BH;
      if (GeneralNumber(name) == kNoRegister || is_high_byte) return {};
      return {Operand::Kind::kRegister, GeneralNumber(name), operand.size};
    }
    case ZYDIS_OPERAND_TYPE_IMMEDIATE:
      return {Operand::Kind::kImmediate, kNoRegister, 64, operand.imm.value.s};
    case ZYDIS_OPERAND_TYPE_MEMORY:
      return {Operand::Kind::kMemory, kNoRegister, operand.size};
    default:
      return {};
  }
}

MemoryOperand ReduceMemory(const ZydisDecodedOperand& operand, std::uint64_t next_address) {
  const bool in_module = operand.mem.base == ZYDIS_REGISTER_RIP;
  return {
      .base = GeneralNumber(operand.mem.base),
      .index = GeneralNumber(operand.mem.index),
      .scale = operand.mem.scale,
      .displacement =
          operand.mem.disp.value + (in_module ? static_cast<std::int64_t>(next_address) : 0),
      .in_module = in_module,
      .is_thread_local =
          operand.mem.segment == ZYDIS_REGISTER_FS || operand.mem.segment == ZYDIS_REGISTER_GS,
      .has_vector_index = operand.mem.type == ZYDIS_MEMOP_TYPE_VSIB,
  };
}

Flow FlowOf(const ZydisDecodedInstruction& decoded) {
  switch (decoded.meta.category) {
    case ZYDIS_CATEGORY_COND_BR:
      return Flow::kBranch;
    case ZYDIS_CATEGORY_UNCOND_BR:
      return Flow::kJump;
    case ZYDIS_CATEGORY_CALL:
      return Flow::kCall;
    case ZYDIS_CATEGORY_RET:
      return Flow::kEnd;
    default:
      return decoded.mnemonic == ZYDIS_MNEMONIC_UD2 ? Flow::kEnd : Flow::kNext;
  }
}

Instruction Reduce(std::uint64_t address, const ZydisDecodedInstruction& decoded,
                   std::span<const ZydisDecodedOperand> operands) {
  constexpr std::uint16_t kCallerSaved = 0x0fc7;
  Instruction instruction{address, decoded.mnemonic, FlowOf(decoded)};
  const std::array slots = {&instruction.first, &instruction.second, &instruction.third};
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const ZydisDecodedOperand& operand = operands[i];
    const bool is_written = (operand.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0;
    if (operand.type == ZYDIS_OPERAND_TYPE_REGISTER && is_written &&
        GeneralNumber(operand.reg.value) != kNoRegister) {
      instruction.written |= 1U << GeneralNumber(operand.reg.value);
    }
    if (i >= decoded.operand_count_visible) continue;
    if (i < slots.size()) *slots[i] = Reduce(operand);
    if (operand.type == ZYDIS_OPERAND_TYPE_MEMORY) {
      instruction.memory = ReduceMemory(operand, address + decoded.length);
      instruction.accesses_memory = operand.mem.type != ZYDIS_MEMOP_TYPE_AGEN &&
                                    decoded.mnemonic != ZYDIS_MNEMONIC_NOP &&
                                    instruction.flow == Flow::kNext;
      instruction.stores = is_written;
    }
  }
  if (instruction.flow == Flow::kCall) instruction.written = kCallerSaved;
  instruction.sets_flags = decoded.cpu_flags != nullptr && decoded.cpu_flags->modified != 0;
  instruction.repeats = decoded.meta.category == ZYDIS_CATEGORY_STRINGOP &&
                        (decoded.attributes & (ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE |
                                               ZYDIS_ATTRIB_HAS_REPNE)) != 0;
  return instruction;
}

}  // namespace

FunctionCode::FunctionCode(std::uint64_t address, std::span<const std::uint8_t> bytes) {
  ZydisDecoder decoder;
  ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
  ZydisDecodedInstruction decoded;
  std::array<ZydisDecodedOperand, ZYDIS_MAX_OPERAND_COUNT> operands{};
  std::vector<std::pair<std::size_t, std::uint64_t>> jumps;
  while (ZYAN_SUCCESS(
      ZydisDecoderDecodeFull(&decoder, bytes.data(), bytes.size(), &decoded, operands.data()))) {
    const Instruction& added = instructions_.emplace_back(
        Reduce(address, decoded, {operands.data(), decoded.operand_count}));
    address += decoded.length;
    bytes = bytes.subspan(decoded.length);
    if ((added.flow == Flow::kBranch || added.flow == Flow::kJump) &&
        added.first.kind == Operand::Kind::kImmediate) {
      jumps.emplace_back(size() - 1, address + added.first.immediate);
    }
  }
  jumps_to_.resize(size());
  for (const auto& [from, target_address] : jumps) {
    const std::optional<std::size_t> target = instructions_[from].target = IndexAt(target_address);
    if (target) jumps_to_[*target].push_back(from);
  }
}

std::optional<std::size_t> FunctionCode::IndexAt(std::uint64_t address) const {
  const auto found = std::ranges::lower_bound(instructions_, address, {}, &Instruction::address);
  if (found == instructions_.end() || found->address != address) return std::nullopt;
  return found - instructions_.begin();
}

bool FunctionCode::FallsInto(std::size_t index) const {
  // Padding after a jump or a return is never run.
  while (index > 0 && instructions_[index - 1].mnemonic == ZYDIS_MNEMONIC_NOP &&
         jumps_to_[index - 1].empty()) {
    --index;
  }
  return index > 0 && instructions_[index - 1].flow != Flow::kJump &&
         instructions_[index - 1].flow != Flow::kEnd;
}

}  // namespace stallprof::binary::x86_64
