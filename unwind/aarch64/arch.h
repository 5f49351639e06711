#pragma once

#include <signal.h>
#include <ucontext.h>

#include <cstddef>
#include <cstdint>

#include "unwind/registers.h"

namespace stallprof::unwind {

constexpr std::size_t kRegisterCount = 32;
constexpr std::size_t kFramePointer = 29;
constexpr std::size_t kReturnAddress = 30;
constexpr std::size_t kStackPointer = 31;
constexpr std::uint64_t kRedZoneBytes = 0;

using Registers = RegisterFile<kRegisterCount>;

inline void LoadSignalContext(const ucontext_t& context, Registers& registers) {
  registers.known = 0;
  for (std::size_t i = 0; i < kStackPointer; ++i) registers.Set(i, context.uc_mcontext.regs[i]);
  registers.Set(kStackPointer, context.uc_mcontext.sp);
  registers.pc = context.uc_mcontext.pc;
}

// Takes the registers that a call preserves. The calling function must not return before the walk.
[[gnu::always_inline]] inline void LoadCurrentRegisters(Registers& registers) {
  asm volatile(
      "stp x19, x20, [%1, 152]; stp x21, x22, [%1, 168]; stp x23, x24, [%1, 184]\n"
      "stp x25, x26, [%1, 200]; stp x27, x28, [%1, 216]; stp x29, x30, [%1, 232]\n"
      "mov x16, sp; str x16, [%1, 248]; adr %0, ."
      : "=r"(registers.pc)
      : "r"(registers.values.data())
      : "x16", "memory");
  registers.known = 0xfff80000;
}

// Removes a pointer authentication code. XPACLRI does nothing on cores that have none.
inline std::uint64_t CodeAddress(std::uint64_t return_address) {
  std::uint64_t address = 0;
  asm("mov x30, %1; hint 7; mov %0, x30" : "=r"(address) : "r"(return_address) : "x30");
  return address;
}

// The kernel's signal trampoline has no usable call frame information. It is known by its code,
// `mov x8, #139; svc #0`, and runs with a siginfo_t and a ucontext_t at sp.
template <typename Memory>
bool StepOverSignalTrampoline(Memory& memory, Registers& registers) {
  constexpr std::uint64_t kTrampoline = 0xd4000001d2801168;
  std::uint64_t code = 0;
  if (!memory.Read(registers.pc, code) || code != kTrampoline) return false;
  const std::uint64_t saved = registers.values[kStackPointer] + sizeof(siginfo_t) +
                              offsetof(ucontext_t, uc_mcontext) + offsetof(mcontext_t, regs);
  for (std::size_t i = 0; i < kRegisterCount; ++i) {
    std::uint64_t value = 0;
    if (!memory.Read(saved + 8 * i, value)) return false;
    registers.Set(i, value);
  }
  return memory.Read(saved + 8 * kRegisterCount, registers.pc);
}

// Where the caller of an interrupted function is, if that function has not yet touched the stack:
// return address = x30, caller's sp = sp. Linkers describe no frames for PLT entries here.
template <typename Memory>
bool GuessCallerOfLeaf(Memory& /*memory*/, const Registers& registers, std::uint64_t& pc,
                       std::uint64_t& sp) {
  pc = CodeAddress(registers.values[kReturnAddress]);
  sp = registers.values[kStackPointer];
  return registers.Has(kReturnAddress);
}

// Whether the 8 bytes before a return address end in BL, BLR or one of BLR's authenticated forms.
inline bool EndsInCall(std::uint64_t code) {
  const std::uint64_t instruction = code >> 32;
  return (instruction & 0xfc000000) == 0x94000000 || (instruction & 0xfefff000) == 0xd63f0000;
}

}  // namespace stallprof::unwind
