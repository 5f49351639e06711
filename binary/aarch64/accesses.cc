#include "binary/aarch64/accesses.h"

#include <array>

namespace stallprof::binary::aarch64 {
namespace {

using Kind = Operand::Kind;

void Transfer(bool loads, const Operand& first, int bits, Instruction& instruction) {
  SetTransfer(loads, first, SetOf(first.number), bits, instruction);
}

void AddSecond(const Operand& second, Instruction& instruction) {
  instruction.paired = second.number;
  (instruction.loads ? instruction.written : instruction.read) |= SetOf(second.number);
}

void Prefetch(Instruction& instruction) { instruction.loads = instruction.prefetches = true; }

enum class Indexing { kOffset, kPost, kPre };

void SetOffset(std::int64_t offset, Indexing indexing, Instruction& instruction) {
  MemoryOperand& memory = *instruction.memory;
  if (indexing != Indexing::kPost) memory.displacement = offset;
  if (indexing == Indexing::kOffset) return;
  memory.base_step = offset;
  instruction.written |= SetOf(memory.base);
}

// Of ldr, str and prfm in any addressing mode. Returns the logarithm of the size.
int SingleRegister(Word word, Instruction& instruction) {
  const int operation = word.Field(23, 22);
  const bool is_vector = word.Bit(26);
  const int size = is_vector && operation >= 2 ? 4 : word.Field(31, 30);
  const int bits = 8 << size;
  instruction.memory->bytes = 1 << size;
  if (is_vector) {
    Transfer(word.Bit(22), Vector(word.rd(), bits), bits, instruction);
    if (size == 4) instruction.vector_bits = bits;
  } else if (size == 3 && operation >= 2) {
    Prefetch(instruction);
  } else if (operation == 0) {
    Transfer(false, General(word.rd(), bits), bits, instruction);
  } else {
    Transfer(true, General(word.rd(), size == 3 || operation == 2 ? 64 : 32), bits, instruction);
    instruction.inputs[0].is_signed = operation >= 2;
  }
  return size;
}

void RegisterOffset(Word word, Instruction& instruction) {
  const int size = SingleRegister(word, instruction);
  MemoryOperand& memory = *instruction.memory;
  memory.index = GeneralOrNone(word.rm());
  if (memory.index == kNoRegister) return;
  memory.scale = word.Bit(12) ? 1 << size : 1;
  memory.index_bits = word.Bit(13) ? 64 : 32;
  memory.index_is_signed = word.Bit(15);
}

void Literal(Word word, Instruction& instruction) {
  const int size = word.Field(31, 30);
  const int bytes = word.Bit(26) ? 4 << size : size % 2 == 1 ? 8 : 4;
  instruction.memory = {.displacement = static_cast<std::int64_t>(
                            instruction.address + kWordBytes * word.SignedField(23, 5)),
                        .in_module = true,
                        .bytes = bytes};
  if (size == 3) return Prefetch(instruction);
  Transfer(true,
           word.Bit(26) ? Vector(word.rd(), 8 * bytes) : General(word.rd(), size == 0 ? 32 : 64),
           8 * bytes, instruction);
  instruction.inputs[0].is_signed = size == 2 && !word.Bit(26);
}

void Pair(Word word, Instruction& instruction) {
  const int size = word.Field(31, 30);
  const bool is_vector = word.Bit(26);
  const bool loads = word.Bit(22);
  const bool sets_tag = size == 1 && !is_vector && !loads;
  const int bytes = is_vector ? 4 << size : size >= 2 || sets_tag ? 8 : 4;
  const auto operand = [&](int field) {
    return is_vector ? Vector(field, 8 * bytes) : General(field, size == 0 ? 32 : 64);
  };
  Transfer(loads, operand(word.rd()), 8 * bytes, instruction);
  AddSecond(operand(word.Field(14, 10)), instruction);
  if (size == 1 && !is_vector && loads) instruction.inputs[0].is_signed = true;
  if (bytes == 16) instruction.vector_bits = 128;
  instruction.memory->bytes = 2 * bytes;
  SetOffset(word.SignedField(21, 15) * (sets_tag ? 16 : bytes),
            !word.Bit(23)  ? Indexing::kOffset
            : word.Bit(24) ? Indexing::kPre
                           : Indexing::kPost,
            instruction);
}

// The old value goes to register `result`.
void ReadModifyWrite(int result, int input, int bytes, Instruction& instruction) {
  const int bits = bytes >= 8 ? 64 : 32;
  SetResult(General(result, bits), instruction);
  instruction.inputs = {Operand{Kind::kMemory, kNoRegister, 8 * bytes}, General(input, bits)};
  instruction.read = SetOf(GeneralOrNone(input));
  instruction.memory->bytes = bytes;
  instruction.loads = instruction.stores = true;
}

void CompareAndSwap(Word word, bool is_pair, Instruction& instruction) {
  ReadModifyWrite(word.rm(), word.rd(), (is_pair ? 8 : 1) << word.Field(31, 30), instruction);
  if (is_pair) {
    instruction.written |= SetOf(GeneralOrNone(word.rm() | 1));
    instruction.read |= SetOf(GeneralOrNone(word.rd() | 1));
  }
  instruction.read |= instruction.written;
}

void Ordered(Word word, bool loads, Instruction& instruction) {
  const int bytes = 1 << word.Field(31, 30);
  instruction.memory->bytes = bytes;
  Transfer(loads, General(word.rd(), loads && bytes < 4 ? 32 : 8 * bytes), 8 * bytes, instruction);
}

void Exclusive(Word word, Instruction& instruction) {
  Ordered(word, word.Bit(22), instruction);
  if (word.Bit(21)) {
    AddSecond(General(word.Field(14, 10)), instruction);
    instruction.memory->bytes *= 2;
  }
  if (instruction.stores) instruction.written = SetOf(GeneralOrNone(word.rm()));  // Its status.
}

// NEON's ld1 to ld4 and st1 to st4.
void Structures(Word word, Instruction& instruction) {
  const bool loads = word.Bit(22);
  const int bits = word.Bit(30) ? 128 : 64;
  int registers = 0;
  int bytes = 0;
  if (word.Bit(24)) {  // One lane of each register, or one element for all its lanes.
    registers = 2 * word.Field(13, 13) + word.Field(21, 21) + 1;
    const int scale = word.Field(15, 14);
    bytes = registers << (scale == 3 ? word.Field(11, 10) : scale == 2 && word.Bit(10) ? 3 : scale);
    if (scale != 3) instruction.read = Vectors(word.rd(), registers);
  } else {
    constexpr std::array kRegisters = {4, 4, 4, 4, 3, 3, 3, 1, 2, 2, 2, 2, 1, 1, 1, 1};
    registers = kRegisters[word.Field(15, 12)];
    bytes = registers * bits / 8;
    instruction.vector_bits = bits;
  }
  SetTransfer(loads, Vector(word.rd(), bits), Vectors(word.rd(), registers),
              word.Bit(24) ? 8 * bytes / registers : bits, instruction);
  if (word.Bit(24) || !word.Bit(13)) instruction.operation = Operation::kOther;
  instruction.memory->bytes = bytes;
  if (!word.Bit(23)) return;
  SetOffset(word.rm() == 31 ? bytes : 0, Indexing::kPost, instruction);
  if (word.rm() != 31) instruction.memory->step_register = word.rm();
}

// Any of its fields may name a register that it writes, as do those of cpy and set.
void Unknown(Word word, Instruction& instruction) {
  instruction.loads = true;
  instruction.written = SetOf(word.rn()) | SetOf(GeneralOrNone(word.rd())) |
                        SetOf(GeneralOrNone(word.rm())) | (word.Bit(26) ? Vectors(word.rd()) : 0);
  const bool copies_or_sets = word.Is("..011.01 ..0..... ....01");
  if (!copies_or_sets) return;
  instruction.memory->base = word.rd();
  instruction.loads = word.Field(23, 22) != 3;
  instruction.stores = true;
}

}  // namespace

void SetTransfer(bool loads, const Operand& first, RegisterSet registers, int bits,
                 Instruction& instruction) {
  const Operand memory{Kind::kMemory, kNoRegister, bits};
  instruction.operation = Operation::kMove;
  instruction.loads = loads;
  instruction.stores = !loads;
  instruction.inputs[0] = loads ? memory : first;
  if (loads) {
    SetResult(first, instruction);
    instruction.written |= registers;
  } else {
    instruction.result = memory;
    instruction.read |= registers;
  }
}

void DecodeAccess(Word word, Instruction& instruction) {
  instruction.memory = {.base = word.rn()};
  if (word.Is("..111.01")) {
    const int size = SingleRegister(word, instruction);
    SetOffset(word.Field(21, 10) << size, Indexing::kOffset, instruction);
  } else if (word.Is("..111.00 ..0") || word.Is("..011001 ..0..... ....00")) {
    SingleRegister(word, instruction);
    SetOffset(word.SignedField(20, 12),
              !word.Bit(10)  ? Indexing::kOffset
              : word.Bit(11) ? Indexing::kPre
                             : Indexing::kPost,
              instruction);
  } else if (word.Is("..111.00 ..1..... ....10")) {
    RegisterOffset(word, instruction);
  } else if (word.Is("..101.0")) {
    Pair(word, instruction);
  } else if (word.Is("..011.00")) {
    Literal(word, instruction);
  } else if (word.Is("0.00110")) {
    Structures(word, instruction);
  } else if (word.Is("..001000 1.1") || word.Is("0.001000 0.1")) {
    CompareAndSwap(word, /*is_pair=*/!word.Bit(23), instruction);
  } else if (word.Is("..001000 0")) {
    Exclusive(word, instruction);
  } else if (word.Is("..001000 1")) {
    Ordered(word, word.Bit(22), instruction);
  } else if (word.Is("..111000 101..... 110000")) {  // ldapr
    Ordered(word, /*loads=*/true, instruction);
  } else if (word.Is("..111000 ..1..... 0...00") || word.Is("..111000 ..1..... 100000")) {
    ReadModifyWrite(word.rd(), word.rm(), 1 << word.Field(31, 30), instruction);
  } else {
    Unknown(word, instruction);
  }
}

}  // namespace stallprof::binary::aarch64
