#include "binary/x86_64/decoder.h"

#include <Zydis/Zydis.h>

#include <algorithm>
#include <array>
#include <string_view>

namespace stallprof::binary::x86_64 {
namespace {

using Flow = Instruction::Flow;
using Kind = Operand::Kind;
using Operands = std::span<const ZydisDecodedOperand>;

enum Register { kRax, kRcx, kRdx, kRbx, kRsp, kRbp, kRsi, kRdi, kR8, kR9 };

constexpr RegisterSet kCallerSaved = 0xffff'ffff'0000'0fc7;
constexpr std::array<int, 6> kArguments = {kRdi, kRsi, kRdx, kRcx, kR8, kR9};
constexpr std::array kDwarfNumbers = {0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15};

int FindNumber(ZydisRegister name) {
  const ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);
  if (whole >= ZYDIS_REGISTER_RAX && whole <= ZYDIS_REGISTER_R15) return whole - ZYDIS_REGISTER_RAX;
  if (whole >= ZYDIS_REGISTER_ZMM0 && whole <= ZYDIS_REGISTER_ZMM31) {
    return kGeneralRegisters + (whole - ZYDIS_REGISTER_ZMM0);
  }
  return kNoRegister;
}

int NumberOf(ZydisRegister name) {
  static const auto kNumbers = [] {
    std::array<int, ZYDIS_REGISTER_MAX_VALUE + 1> numbers{};
    for (std::size_t i = 0; i < numbers.size(); ++i) {
      numbers[i] = FindNumber(static_cast<ZydisRegister>(i));
    }
    return numbers;
  }();
  return kNumbers[name];
}

Operand Constant(std::int64_t value) {
  return {.kind = Kind::kImmediate, .bits = 64, .immediate = value};
}

Operand Reduce(const ZydisDecodedOperand& operand) {
  switch (operand.type) {
    case ZYDIS_OPERAND_TYPE_REGISTER: {
      const ZydisRegister name = operand.reg.value;
      const int number = NumberOf(name);
      const bool is_high_byte = name >= ZYDIS_REGISTER_AH && name <= ZYDIS_REGISTER_BH;
      if (number == kNoRegister || is_high_byte) return {Kind::kOther};
      return {number < kGeneralRegisters ? Kind::kRegister : Kind::kVector, number, operand.size};
    }
    case ZYDIS_OPERAND_TYPE_IMMEDIATE:
      return Constant(operand.imm.value.s);
    case ZYDIS_OPERAND_TYPE_MEMORY:
      return {Kind::kMemory, kNoRegister, operand.size};
    default:
      return {Kind::kOther};
  }
}

MemoryOperand ReduceMemory(const ZydisDecodedOperand& operand, std::uint64_t next_address) {
  const bool in_module = operand.mem.base == ZYDIS_REGISTER_RIP;
  return {
      .base = NumberOf(operand.mem.base),
      .index = NumberOf(operand.mem.index),
      .scale = operand.mem.scale,
      .displacement =
          operand.mem.disp.value + (in_module ? static_cast<std::int64_t>(next_address) : 0),
      .in_module = in_module,
      .is_thread_local =
          operand.mem.segment == ZYDIS_REGISTER_FS || operand.mem.segment == ZYDIS_REGISTER_GS,
      .bytes = operand.size / 8,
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

bool Contains(std::string_view name, std::string_view part) {
  return name.find(part) != std::string_view::npos;
}

// What a mnemonic's spelling tells.
struct Spelling {
  Operation on_lanes = Operation::kOther;
  bool is_move = false;
  bool is_xor = false;
  bool is_slow = false;
  bool is_x87_flop = false;
  int element_bytes = 0;  // Of floating-point arithmetic.
  bool is_packed = false;
  bool is_fused = false;
  bool is_integer_vector = false;
  bool has_short_indices = false;  // A gather's or a scatter's name has d or q for its indices.
  bool prefetches = false;
};

Operation OperationOnLanes(std::string_view name) {
  // Vectors of indices move as each of their lanes does.
  constexpr std::array<std::pair<std::string_view, Operation>, 9> kOnLanes = {{
      {"paddd", Operation::kAdd},
      {"paddq", Operation::kAdd},
      {"pand", Operation::kAnd},
      {"pandd", Operation::kAnd},
      {"pandq", Operation::kAnd},
      {"pslld", Operation::kShiftLeft},
      {"psllq", Operation::kShiftLeft},
      {"pmulld", Operation::kMultiply},
      {"pmullq", Operation::kMultiply},
  }};
  for (const auto& [own, operation] : kOnLanes) {
    if (own == name) return operation;
  }
  return Operation::kOther;
}

Spelling ReadSpelling(std::string_view name) {
  if (name.starts_with('v')) name.remove_prefix(1);  // Of its AVX form.
  const auto is_one_of = [name](std::initializer_list<std::string_view> starts) {
    return std::ranges::any_of(starts, [name](auto start) { return name.starts_with(start); });
  };
  // Moves that leave the low bytes as they were.
  constexpr std::array<std::string_view, 12> kMoves = {"mov",    "movd",   "movq",   "movss",
                                                       "movsd",  "movaps", "movapd", "movups",
                                                       "movupd", "movdqa", "movdqu", "movnti"};
  const std::string_view type = name.substr(std::max<std::size_t>(name.size(), 2) - 2);
  Spelling spelling{.on_lanes = OperationOnLanes(name),
                    .is_move = std::ranges::count(kMoves, name) != 0,
                    .is_xor = Contains(name, "xor"),
                    .is_slow = Contains(name, "div") || Contains(name, "sqrt"),
                    .is_x87_flop = is_one_of({"fadd", "fsub", "fmul", "fdiv", "fsqrt"}),
                    .is_packed = type == "ps" || type == "pd",
                    .is_fused = is_one_of({"fmadd", "fmsub", "fnmadd", "fnmsub"}),
                    .is_integer_vector = is_one_of(
                        {"padd", "psub", "pmul", "pmadd", "pmin", "pmax", "pcmp", "psad", "pavg"}),
                    .has_short_indices = Contains(name, "gatherd") || Contains(name, "scatterd"),
                    .prefetches = name.starts_with("prefetch")};
  if ((type == "ss" || type == "sd" || spelling.is_packed) &&
      (spelling.is_fused || is_one_of({"add", "sub", "mul", "div", "sqrt", "min", "max", "hadd",
                                       "hsub", "rcp", "rsq"}))) {
    spelling.element_bytes = type.back() == 's' ? 4 : 8;
  }
  return spelling;
}

const Spelling& SpellingOf(const ZydisDecodedInstruction& decoded) {
  static const auto kSpellings = [] {
    std::vector<Spelling> spellings;
    for (int i = 0; i <= ZYDIS_MNEMONIC_MAX_VALUE; ++i) {
      spellings.push_back(ReadSpelling(ZydisMnemonicGetString(static_cast<ZydisMnemonic>(i))));
    }
    return spellings;
  }();
  return kSpellings[decoded.mnemonic];
}

Operation OperationOf(const ZydisDecodedInstruction& decoded, std::size_t operands) {
  if (decoded.meta.category == ZYDIS_CATEGORY_CMOV) return Operation::kSelect;
  switch (decoded.mnemonic) {
    case ZYDIS_MNEMONIC_NOP:
      return Operation::kNothing;
    case ZYDIS_MNEMONIC_CDQE:
    case ZYDIS_MNEMONIC_MOVSX:
    case ZYDIS_MNEMONIC_MOVSXD:
    case ZYDIS_MNEMONIC_MOVZX:
      return Operation::kMove;
    case ZYDIS_MNEMONIC_LEA:
      return Operation::kAddressOf;
    case ZYDIS_MNEMONIC_ADD:
    case ZYDIS_MNEMONIC_INC:
      return Operation::kAdd;
    case ZYDIS_MNEMONIC_SUB:
    case ZYDIS_MNEMONIC_DEC:
    case ZYDIS_MNEMONIC_NEG:
      return Operation::kSubtract;
    case ZYDIS_MNEMONIC_IMUL:
      return operands > 1 ? Operation::kMultiply : Operation::kOther;
    case ZYDIS_MNEMONIC_AND:
      return Operation::kAnd;
    case ZYDIS_MNEMONIC_OR:
      return Operation::kOr;
    case ZYDIS_MNEMONIC_XOR:
      return Operation::kXor;
    case ZYDIS_MNEMONIC_SHL:
    case ZYDIS_MNEMONIC_SHLX:
      return Operation::kShiftLeft;
    case ZYDIS_MNEMONIC_SHR:
    case ZYDIS_MNEMONIC_SHRX:
      return Operation::kShiftRight;
    case ZYDIS_MNEMONIC_SAR:
    case ZYDIS_MNEMONIC_SARX:
      return Operation::kShiftRightSigned;
    default:
      break;
  }
  const Spelling& spelling = SpellingOf(decoded);
  return operands == 2 && spelling.is_move ? Operation::kMove : spelling.on_lanes;
}

// x86 names the result once, where it is an input too.
void SetOperands(const ZydisDecodedInstruction& decoded, Operands shown, Instruction& instruction) {
  std::size_t inputs = 0;
  for (const ZydisDecodedOperand& operand : shown) {
    if (operand.encoding == ZYDIS_OPERAND_ENCODING_MASK) continue;
    const bool is_first = &operand == shown.data();
    if (is_first && (operand.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0) {
      instruction.result = Reduce(operand);
    }
    const bool is_input = (operand.actions & ZYDIS_OPERAND_ACTION_MASK_READ) != 0 ||
                          instruction.operation == Operation::kSelect;
    if (is_input && !(is_first && instruction.operation == Operation::kMove) &&
        inputs < instruction.inputs.size()) {
      instruction.inputs[inputs++] = Reduce(operand);
    }
  }
  std::array<Operand, 3>& in = instruction.inputs;
  switch (decoded.mnemonic) {
    case ZYDIS_MNEMONIC_CDQE:
      instruction.result = {Kind::kRegister, kRax, 64};
      in[0] = {Kind::kRegister, kRax, 32, true};
      break;
    case ZYDIS_MNEMONIC_MOVSX:
    case ZYDIS_MNEMONIC_MOVSXD:
      in[0].is_signed = true;
      break;
    case ZYDIS_MNEMONIC_INC:
    case ZYDIS_MNEMONIC_DEC:
      in[1] = Constant(1);
      break;
    case ZYDIS_MNEMONIC_NEG:
      in = {Constant(0), in[0]};
      break;
    default:
      break;
  }
  if (instruction.operation == Operation::kSelect) instruction.read |= instruction.written;
  const bool clears =
      SpellingOf(decoded).is_xor && in[0].number != kNoRegister && in[0].number == in[1].number;
  if (clears) {
    instruction.operation = Operation::kMove;
    instruction.read = 0;
    in = {Constant(0)};
  }
}

// Lanes are told from the name, since Zydis gives some scalar operands the whole register.
void SetWidths(const ZydisDecodedInstruction& decoded, Operands shown, Instruction& instruction) {
  const Spelling& spelling = SpellingOf(decoded);
  int bits = 0;
  for (const ZydisDecodedOperand& operand : shown) bits = std::max<int>(bits, operand.size);
  instruction.is_slow = spelling.is_slow;
  if (decoded.meta.category == ZYDIS_CATEGORY_X87_ALU) {
    if (spelling.is_x87_flop) instruction.flops = 1;
    return;
  }
  if (spelling.element_bytes != 0) {
    instruction.element_bytes = spelling.element_bytes;
    const int lanes = spelling.is_packed ? bits / 8 / spelling.element_bytes : 1;
    instruction.flops = lanes * (spelling.is_fused ? 2 : 1);
    if (spelling.is_packed) instruction.vector_bits = bits;
    return;
  }
  // Scalar code too copies, clears and negates whole registers.
  const bool moves_vector = instruction.memory && (instruction.memory->bytes >= 16
                                                       ? !instruction.memory->in_module
                                                       : instruction.memory->has_vector_index());
  if (bits >= 128 && (moves_vector || spelling.is_integer_vector)) instruction.vector_bits = bits;
}

Instruction Reduce(std::uint64_t address, const ZydisDecodedInstruction& decoded,
                   Operands operands) {
  const Operands shown = operands.first(decoded.operand_count_visible);
  Instruction instruction{.address = address,
                          .flow = FlowOf(decoded),
                          .condition = decoded.mnemonic,
                          .operation = OperationOf(decoded, shown.size())};
  for (const ZydisDecodedOperand& operand : operands) {
    if (operand.type != ZYDIS_OPERAND_TYPE_REGISTER) continue;
    const RegisterSet set = SetOf(NumberOf(operand.reg.value));
    if ((operand.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0) instruction.written |= set;
    if ((operand.actions & ZYDIS_OPERAND_ACTION_MASK_READ) != 0) instruction.read |= set;
  }
  for (const ZydisDecodedOperand& operand : shown) {
    if (operand.type == ZYDIS_OPERAND_TYPE_IMMEDIATE && operand.imm.is_relative != 0) {
      instruction.target_address = address + decoded.length + operand.imm.value.s;
    }
    if (operand.type != ZYDIS_OPERAND_TYPE_MEMORY) continue;
    MemoryOperand memory = ReduceMemory(operand, address + decoded.length);
    if (memory.has_vector_index() && SpellingOf(decoded).has_short_indices) {
      memory.index_bits = 32;
      memory.index_is_signed = true;
    }
    instruction.memory = memory;
    if (operand.mem.type == ZYDIS_MEMOP_TYPE_AGEN) {
      instruction.read |= SetOf(memory.base) | SetOf(memory.index);
    } else if (decoded.mnemonic != ZYDIS_MNEMONIC_NOP && instruction.flow == Flow::kNext) {
      instruction.stores = (operand.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0;
      instruction.loads =
          !instruction.stores || (operand.actions & ZYDIS_OPERAND_ACTION_MASK_READ) != 0;
    }
  }
  SetOperands(decoded, shown, instruction);
  SetWidths(decoded, shown, instruction);
  if (instruction.flow == Flow::kCall) instruction.written = kCallerSaved;
  instruction.prefetches = SpellingOf(decoded).prefetches;
  instruction.sets_flags = decoded.cpu_flags != nullptr && decoded.cpu_flags->modified != 0;
  instruction.repeats = decoded.meta.category == ZYDIS_CATEGORY_STRINGOP &&
                        (decoded.attributes & (ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE |
                                               ZYDIS_ATTRIB_HAS_REPNE)) != 0;
  if (instruction.repeats) {
    instruction.operation = Operation::kOther;
    std::size_t pointers = 0;
    instruction.inputs = {};
    // Zydis does not list the pointer of `scas` as written, so they are taken from the accesses.
    for (const int number : {kRsi, kRdi}) {
      const bool points = std::ranges::any_of(operands, [number](const auto& operand) {
        return operand.type == ZYDIS_OPERAND_TYPE_MEMORY && NumberOf(operand.mem.base) == number;
      });
      if (!points) continue;
      instruction.inputs[pointers++] = {Kind::kRegister, number, 64};
      instruction.written |= SetOf(number);
    }
    instruction.repeats = pointers != 0;
  }
  return instruction;
}

std::vector<Instruction> Decode(std::uint64_t address, std::span<const std::uint8_t> bytes) {
  ZydisDecoder decoder;
  ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
  ZydisDecodedInstruction decoded;
  std::array<ZydisDecodedOperand, ZYDIS_MAX_OPERAND_COUNT> operands{};
  std::vector<Instruction> instructions;
  // Growing would copy them, and touch twice the memory.
  constexpr std::size_t kShortMeanBytes = 4;
  constexpr std::size_t kMostReserved = 1 << 16;
  instructions.reserve(std::min(bytes.size() * 9 / 8 / kShortMeanBytes + 8, kMostReserved));
  while (ZYAN_SUCCESS(
      ZydisDecoderDecodeFull(&decoder, bytes.data(), bytes.size(), &decoded, operands.data()))) {
    instructions.push_back(Reduce(address, decoded, {operands.data(), decoded.operand_count}));
    address += decoded.length;
    bytes = bytes.subspan(decoded.length);
  }
  return instructions;
}

std::optional<bool> IsTaken(const Instruction& branch, const MachineState& state) {
  const bool carry = (state.flags & ZYDIS_CPUFLAG_CF) != 0;
  const bool parity = (state.flags & ZYDIS_CPUFLAG_PF) != 0;
  const bool zero = (state.flags & ZYDIS_CPUFLAG_ZF) != 0;
  const bool sign = (state.flags & ZYDIS_CPUFLAG_SF) != 0;
  const bool overflow = (state.flags & ZYDIS_CPUFLAG_OF) != 0;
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
    if (branch.condition == test.if_true || branch.condition == test.if_false) {
      return test.condition == (branch.condition == test.if_true);
    }
  }
  return std::nullopt;
}

}  // namespace

const Architecture kArchitecture{kRsp,          kRbp, kRax,   kArguments,
                                 kDwarfNumbers, true, Decode, IsTaken};

}  // namespace stallprof::binary::x86_64
