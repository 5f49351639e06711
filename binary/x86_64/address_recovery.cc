#include "binary/x86_64/address_recovery.h"

#include <Zydis/Zydis.h>

#include <string_view>
#include <vector>

#include "binary/x86_64/loops.h"

namespace stallprof::binary::x86_64 {
namespace {

using Flow = Instruction::Flow;
using Kind = RecoveredAccess::Kind;

// Nothing for a branch that does not go by the flags.
std::optional<bool> IsTaken(ZydisMnemonic branch, std::uint64_t flags) {
  const bool carry = (flags & ZYDIS_CPUFLAG_CF) != 0;
  const bool parity = (flags & ZYDIS_CPUFLAG_PF) != 0;
  const bool zero = (flags & ZYDIS_CPUFLAG_ZF) != 0;
  const bool sign = (flags & ZYDIS_CPUFLAG_SF) != 0;
  const bool overflow = (flags & ZYDIS_CPUFLAG_OF) != 0;
  const struct {
    ZydisMnemonic if_true;
    ZydisMnemonic if_false;
    bool condition;
  } tests[] = {
      {ZYDIS_MNEMONIC_JB, ZYDIS_MNEMONIC_JNB, carry},
      {ZYDIS_MNEMONIC_JBE, ZYDIS_MNEMONIC_JNBE, carry || zero},
      {ZYDIS_MNEMONIC_JL, ZYDIS_MNEMONIC_JNL, sign != overflow},
      {ZYDIS_MNEMONIC_JLE, ZYDIS_MNEMONIC_JNLE, zero || sign != overflow},
      {ZYDIS_MNEMONIC_JO, ZYDIS_MNEMONIC_JNO, overflow},
      {ZYDIS_MNEMONIC_JP, ZYDIS_MNEMONIC_JNP, parity},
      {ZYDIS_MNEMONIC_JS, ZYDIS_MNEMONIC_JNS, sign},
      {ZYDIS_MNEMONIC_JZ, ZYDIS_MNEMONIC_JNZ, zero},
  };
  for (const auto& test : tests) {
    if (branch == test.if_true || branch == test.if_false) {
      return test.condition == (branch == test.if_true);
    }
  }
  return std::nullopt;
}

// These take long whatever their operand does.
bool IsSlowArithmetic(ZydisMnemonic mnemonic) {
  const std::string_view name = ZydisMnemonicGetString(mnemonic);
  return name.find("div") != std::string_view::npos || name.find("sqrt") != std::string_view::npos;
}

RecoveredAccess StringAccess(const Instruction& instruction, const MachineState& state,
                             bool finished) {
  const std::uint64_t source = state.registers[kRsi] - (finished ? 1 : 0);
  const std::uint64_t target = state.registers[kRdi] - (finished ? 1 : 0);
  if (instruction.Writes(kRsi) && instruction.Writes(kRdi)) {
    return {Kind::kEither, source, target, instruction.address};
  }
  return {Kind::kExact, instruction.Writes(kRsi) ? source : target, 0, instruction.address};
}

// What is left when the access overwrote a register of its own address.
RecoveredAccess NearbyAccess(const FunctionCode& code, std::size_t index, const Replay& replay,
                             const MachineState& state) {
  const Instruction& instruction = code[index];
  const MemoryOperand& memory = *instruction.memory;
  const auto before = [&](int number) {
    return number == kNoRegister ? std::nullopt : replay.RegisterBefore(number, index);
  };
  std::optional<std::uint64_t> base = memory.base == kNoRegister ? 0 : before(memory.base);
  if (!base && memory.scale == 1) base = before(memory.index);  // The two are interchangeable.
  // Element 1, because a Fortran base points one element before its array.
  if (base) return {Kind::kNearby, *base + memory.displacement + memory.scale, *base};
  if (ChasesPointers(code, index)) {
    const std::uint64_t loaded = state.registers[instruction.first.number];
    if (loaded != 0) return {Kind::kNearby, loaded, loaded};
  }
  return {Kind::kLost};
}

// The access of instruction `index`, if it was the last one to finish.
RecoveredAccess AccessOf(const FunctionCode& code, std::size_t index, const MachineState& state) {
  // A comparison and its branch retire as one.
  if (code[index].flow == Flow::kBranch && code.FallsInto(index) && code[index - 1].sets_flags) {
    --index;
  }
  const Instruction& instruction = code[index];
  if (instruction.repeats) return StringAccess(instruction, state, /*finished=*/true);
  if (!instruction.accesses_memory || IsSlowArithmetic(instruction.mnemonic)) {
    return {Kind::kNotMemory};
  }
  const Replay replay(code, index, state);
  const std::optional<std::uint64_t> address = replay.AddressOf(*instruction.memory, index);
  RecoveredAccess access{Kind::kThreadLocal, address.value_or(0)};
  if (!instruction.memory->is_thread_local) {
    access = address ? RecoveredAccess{Kind::kExact, *address}
                     : NearbyAccess(code, index, replay, state);
  }
  access.instruction = instruction.address;
  access.stores = instruction.stores;
  if (access.kind == Kind::kExact) access.stride = StrideOf(code, index).value_or(0);
  return access;
}

std::vector<std::size_t> Predecessors(const FunctionCode& code, std::size_t index,
                                      std::uint64_t flags) {
  std::vector<std::size_t> found;
  if (code.FallsInto(index) && IsTaken(code[index - 1].mnemonic, flags) != true) {
    found.push_back(index - 1);
  }
  for (const std::size_t jump : code.JumpsTo(index)) {
    if (IsTaken(code[jump].mnemonic, flags) != false) found.push_back(jump);
  }
  return found;
}

}  // namespace

RecoveredAccess RecoverAccess(const FunctionCode& code, std::uint64_t pc,
                              const MachineState& state) {
  const std::optional<std::size_t> index = code.IndexAt(pc);
  if (!index) return {Kind::kLost};
  // A string instruction can be interrupted part of the way through.
  if (code[*index].repeats) return StringAccess(code[*index], state, /*finished=*/false);

  std::optional<RecoveredAccess> agreed;
  for (const std::size_t predecessor : Predecessors(code, *index, state.flags)) {
    const RecoveredAccess access = AccessOf(code, predecessor, state);
    if (agreed && (agreed->kind != access.kind || agreed->address != access.address)) {
      return {Kind::kAmbiguous};
    }
    agreed = access;
  }
  // With no predecessor, a call or an indirect jump led here.
  return agreed.value_or(RecoveredAccess{Kind::kNotMemory});
}

}  // namespace stallprof::binary::x86_64
