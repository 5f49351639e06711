#pragma once

#include <ucontext.h>

#include <array>
#include <csignal>
#include <cstdint>
#include <cstring>
#include <optional>

#include "recording/records.h"

namespace stallprof::sampler {

constexpr const char* kVdsoClockFunction = "__vdso_clock_gettime";
constexpr const char* kVdsoCpuFunction = "__vdso_getcpu";

inline long RawSyscall(long number, long a, long b, long c, long d, long e, long f) {
  long result = number;
  asm volatile("mov %4, %%r10; mov %5, %%r8; mov %6, %%r9; syscall"
               : "+a"(result)
               : "D"(a), "S"(b), "d"(c), "r"(d), "r"(e), "r"(f)
               : "rcx", "r8", "r9", "r10", "r11", "memory");
  return result;
}

// Calls `function(argument)` with the stack pointer at `top`, which is a multiple of 16.
inline void CallOnStack(void* top, void (*function)(void*), void* argument) {
  asm volatile("mov %%rsp, %%rbx; mov %0, %%rsp; call *%1; mov %%rbx, %%rsp"
               : "+S"(top), "+d"(function), "+D"(argument)
               :
               : "rax", "rbx", "rcx", "r8", "r9", "r10", "r11", "xmm0", "xmm1", "xmm2", "xmm3",
                 "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9", "xmm10", "xmm11", "xmm12", "xmm13",
                 "xmm14", "xmm15", "cc", "memory");
}

// Whether the thread has run no instruction since a system call, which leaves its return address in
// rcx, or since a fault, which sets the resume flag.
inline bool JustLeftKernel(const ucontext_t& context) {
  constexpr greg_t kResumeFlag = 1 << 16;
  const greg_t* registers = context.uc_mcontext.gregs;
  return registers[REG_RCX] == registers[REG_RIP] || (registers[REG_EFL] & kResumeFlag) != 0;
}

// False only if the signal surely found the thread in user mode. A call that is to be restarted has
// been stepped back by two bytes.
inline bool MayHaveLeftKernel(const ucontext_t& context) {
  const greg_t* registers = context.uc_mcontext.gregs;
  return JustLeftKernel(context) || registers[REG_RCX] == registers[REG_RIP] + 2;
}

inline const void* StackPointer(const ucontext_t& context) {
  return reinterpret_cast<const void*>(context.uc_mcontext.gregs[REG_RSP]);
}

inline long SystemCallResult(const ucontext_t& context) {
  return context.uc_mcontext.gregs[REG_RAX];
}

// There is no clock here for the timestamps of Arm's SPE.
inline std::uint64_t NsSinceTimestamp(std::uint64_t /*timestamp*/) { return 0; }

using RecordedRegisters = recording::RegistersX86;
constexpr auto kHasRegisters = recording::SampleRecord::kHasRegistersX86;

inline RecordedRegisters CopyRegisters(const ucontext_t& context) {
  RecordedRegisters copy{};
  static constexpr std::array<std::uint8_t, 16> kSlots = {
      REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI,
      REG_R8,  REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15};
  for (std::size_t i = 0; i < kSlots.size(); ++i) {
    copy.general[i] = context.uc_mcontext.gregs[kSlots[i]];
  }
  copy.flags = context.uc_mcontext.gregs[REG_EFL];
  return copy;
}

// Nothing unless the thread is in the middle of AVX code, so that other programs pay nothing.
inline std::optional<recording::FirstLanes> CopyFirstLanes(const ucontext_t& context,
                                                           std::size_t high_vectors_offset) {
  // In the XSAVE area, with the kernel's _fpx_sw_bytes.
  constexpr std::size_t kXmmOffset = 160;
  constexpr std::size_t kMagicOffset = 464;
  constexpr std::size_t kSizeOffset = 480;
  constexpr std::size_t kInUseOffset = 512;
  constexpr std::uint64_t kUpperHalvesInUse = 1 << 2;
  constexpr std::uint64_t kHighVectorsInUse = 1 << 7;
  const auto* saved = reinterpret_cast<const char*>(context.uc_mcontext.fpregs);
  const auto word = [saved](std::size_t offset) {
    std::uint64_t value = 0;
    std::memcpy(&value, saved + offset, sizeof value);
    return value;
  };
  if (saved == nullptr || static_cast<std::uint32_t>(word(kMagicOffset)) != FP_XSTATE_MAGIC1 ||
      (word(kInUseOffset) & kUpperHalvesInUse) == 0) {
    return std::nullopt;
  }
  const bool has_high =
      (word(kInUseOffset) & kHighVectorsInUse) != 0 && high_vectors_offset != 0 &&
      high_vectors_offset + std::size_t{16} * 64 <= static_cast<std::uint32_t>(word(kSizeOffset));
  recording::FirstLanes lanes{};
  for (std::size_t i = 0; i < 16; ++i) {
    lanes[i] = word(kXmmOffset + 16 * i);
    if (has_high) lanes[16 + i] = word(high_vectors_offset + 64 * i);
  }
  return lanes;
}

}  // namespace stallprof::sampler
