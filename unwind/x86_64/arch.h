#pragma once

#include <ucontext.h>

#include <array>
#include <cstddef>
#include <cstdint>

#include "unwind/registers.h"

namespace stallprof::unwind {

constexpr std::size_t kRegisterCount = 17;
constexpr std::size_t kFramePointer = 6;
constexpr std::size_t kStackPointer = 7;
constexpr std::size_t kReturnAddress = 16;
constexpr std::uint64_t kRedZoneBytes = 128;

using Registers = RegisterFile<kRegisterCount>;

inline void LoadSignalContext(const ucontext_t& context, Registers& registers) {
  static constexpr std::array<std::uint8_t, kRegisterCount> kSlots = {
      REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_R8,
      REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP};
  registers.known = 0;
  for (std::size_t i = 0; i < kRegisterCount; ++i) {
    registers.Set(i, context.uc_mcontext.gregs[kSlots[i]]);
  }
  registers.pc = context.uc_mcontext.gregs[REG_RIP];
}

// Takes the registers that a call preserves. The calling function must not return before the walk.
[[gnu::always_inline]] inline void LoadCurrentRegisters(Registers& registers) {
  asm volatile(
      "mov %%rbx, 24(%1); mov %%rbp, 48(%1); mov %%rsp, 56(%1); mov %%r12, 96(%1)\n"
      "mov %%r13, 104(%1); mov %%r14, 112(%1); mov %%r15, 120(%1); lea 0(%%rip), %0"
      : "=a"(registers.pc)
      : "d"(registers.values.data())
      : "memory");
  registers.known = 0xf0c8;
}

inline std::uint64_t CodeAddress(std::uint64_t return_address) { return return_address; }

// The C library's signal trampoline has call frame information, so it needs no rule of its own.
template <typename Memory>
bool StepOverSignalTrampoline(Memory& /*memory*/, Registers& /*registers*/) {
  return false;
}

// Where the caller of an interrupted function is, if that function has not yet touched the stack:
// return address = [sp], caller's sp = sp + 8.
template <typename Memory>
bool GuessCallerOfLeaf(Memory& memory, const Registers& registers, std::uint64_t& pc,
                       std::uint64_t& sp) {
  sp = registers.values[kStackPointer] + 8;
  return memory.Read(sp - 8, pc);
}

// Whether the 8 bytes before a return address end in a direct or an indirect call.
inline bool EndsInCall(std::uint64_t code) {
  const auto byte_before = [code](int distance) { return (code >> (64 - 8 * distance)) & 0xff; };
  if (byte_before(5) == 0xe8) return true;
  for (int length = 2; length <= 7; ++length) {
    if (byte_before(length) == 0xff && (byte_before(length - 1) & 0x38) == 0x10) return true;
  }
  return false;
}

}  // namespace stallprof::unwind
