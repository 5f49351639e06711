// One function's x86-64 instructions, reduced to what address recovery asks of them.
#pragma once

#include <Zydis/Mnemonic.h>

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace stallprof::binary::x86_64 {

// General registers go by their encoding: rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8 to r15.
constexpr int kNoRegister = -1;
constexpr int kRsp = 4;
constexpr int kRbp = 5;
constexpr int kRsi = 6;
constexpr int kRdi = 7;

// address = base + index * scale + displacement
struct MemoryOperand {
  int base = kNoRegister;
  int index = kNoRegister;
  int scale = 0;
  std::int64_t displacement = 0;  // For `in_module`, the whole address as the file numbers it.
  bool in_module = false;         // Relative to the instruction pointer.
  bool is_thread_local = false;
  bool has_vector_index = false;
};

struct Operand {
  enum class Kind { kOther, kRegister, kImmediate, kMemory };
  Kind kind = Kind::kOther;
  int number = kNoRegister;
  int bits = 0;
  std::int64_t immediate = 0;
};

struct Instruction {
  enum class Flow { kNext, kBranch, kJump, kCall, kEnd };

  std::uint64_t address;
  ZydisMnemonic mnemonic;
  Flow flow = Flow::kNext;
  std::optional<std::size_t> target;  // The index of a direct jump's target in this function.
  std::uint16_t written = 0;          // A bit for each general register that it may change.
  Operand first;
  Operand second;
  Operand third;
  std::optional<MemoryOperand> memory;  // The one that the assembly shows, also for lea and nop.
  bool accesses_memory = false;
  bool stores = false;
  bool sets_flags = false;
  bool repeats = false;  // rep movs and the like.

  bool Writes(int number) const { return number >= 0 && ((written >> number) & 1) != 0; }
};

class FunctionCode {
 public:
  // Stops at the first bytes that are no instruction.
  FunctionCode(std::uint64_t address, std::span<const std::uint8_t> bytes);

  std::size_t size() const { return instructions_.size(); }
  const Instruction& operator[](std::size_t index) const { return instructions_[index]; }
  std::optional<std::size_t> IndexAt(std::uint64_t address) const;

  // The jumps and branches that lead to an instruction.
  std::span<const std::size_t> JumpsTo(std::size_t index) const { return jumps_to_[index]; }
  bool FallsInto(std::size_t index) const;

 private:
  std::vector<Instruction> instructions_;
  std::vector<std::vector<std::size_t>> jumps_to_;
};

}  // namespace stallprof::binary::x86_64
