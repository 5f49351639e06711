// An instruction of any architecture, reduced to what the analyses of machine code ask of it.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

namespace stallprof::binary {

// General registers go by their encoding, and vector registers follow them.
constexpr int kNoRegister = -1;
constexpr int kGeneralRegisters = 32;
constexpr int kAllRegisters = 64;

using RegisterSet = std::uint64_t;

constexpr RegisterSet SetOf(int number) { return number < 0 ? 0 : RegisterSet{1} << number; }

// A register's value is its low `bits`, extended and then shifted left.
struct Operand {
  enum class Kind : std::uint8_t { kNone, kRegister, kVector, kImmediate, kMemory, kOther };
  Kind kind = Kind::kNone;
  int number = kNoRegister;  // Of a kRegister or a kVector.
  int bits = 0;
  bool is_signed = false;
  int shift = 0;
  std::int64_t immediate = 0;

  bool IsRegister(int wanted) const { return kind == Kind::kRegister && number == wanted; }
};

// address = base + index * scale + displacement
struct MemoryOperand {
  int base = kNoRegister;
  int index = kNoRegister;  // A vector register in a gather or a scatter.
  int scale = 0;
  std::int64_t displacement = 0;
  int index_bits = 64;
  bool index_is_signed = false;
  bool in_module = false;  // `displacement` is an address as the file numbers it.
  bool is_thread_local = false;
  int bytes = 0;                    // Of one lane, in a gather or a scatter.
  std::int64_t base_step = 0;       // Added to the base register after the access.
  int step_register = kNoRegister;  // Likewise.

  bool has_vector_index() const { return index >= kGeneralRegisters; }
};

// How `result` follows from `inputs`. A load or a store is a move with an operand in memory.
enum class Operation : std::uint8_t {
  kOther,
  kNothing,
  kMove,
  kAddressOf,  // Of `memory`, which is not accessed.
  kAdd,
  kSubtract,
  kMultiply,
  kMultiplyAdd,  // inputs[0] * inputs[1] + inputs[2]
  kAnd,
  kOr,
  kXor,
  kShiftLeft,
  kShiftRight,
  kShiftRightSigned,
  kSelect,  // Either of two inputs.
};

struct Instruction {
  enum class Flow : std::uint8_t { kNext, kBranch, kJump, kCall, kEnd };

  std::uint64_t address = 0;
  Flow flow = Flow::kNext;
  std::optional<std::uint64_t> target_address;  // Of a direct branch, jump or call.
  std::optional<std::size_t> target;            // Its index, for a jump within the function.
  int condition = 0;                            // For Architecture::is_taken.

  Operation operation = Operation::kOther;
  Operand result;
  std::array<Operand, 3> inputs;
  int paired = kNoRegister;  // Loaded or stored too, right above the first register.
  RegisterSet written = 0;   // All that it may change.
  RegisterSet read = 0;      // All that its results depend on, but for an access's address.

  std::optional<MemoryOperand> memory;
  bool loads = false;
  bool stores = false;
  bool prefetches = false;  // With `loads`.
  bool repeats = false;     // rep movs and the like: `inputs` are the registers that point.
  bool sets_flags = false;
  bool is_slow = false;  // A division or a square root, whatever its operand does.

  int vector_bits = 0;       // Of packed arithmetic or a packed move; 0 for a scalar.
  bool is_scalable = false;  // SVE: sizes and counts are those at 128 bits.
  int flops = 0;             // One for each lane, or two if it is fused.
  int element_bytes = 0;     // Of a lane in floating-point arithmetic or in SVE's gathers.

  bool accesses_memory() const { return loads || stores; }
  bool Writes(int number) const { return (written & SetOf(number)) != 0; }
};

struct MachineState {
  std::array<std::uint64_t, kGeneralRegisters> registers;
  std::uint64_t flags;
  std::uint64_t load_bias;
  int vector_scale = 1;  // The length of scalable vectors, in units of 128 bits.
  // The low 64 bits of each vector register; 0 where they were not recorded.
  std::array<std::uint64_t, kAllRegisters - kGeneralRegisters> first_lanes{};
};

}  // namespace stallprof::binary
