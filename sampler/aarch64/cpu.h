#pragma once

#include <ucontext.h>

#include <array>
#include <cstring>
#include <optional>

#include "recording/records.h"

namespace stallprof::sampler {

constexpr const char* kVdsoClockFunction = "__kernel_clock_gettime";
constexpr const char* kVdsoCpuFunction = "__kernel_getcpu";

inline long RawSyscall(long number, long a, long b, long c, long d, long e, long f) {
  register long x8 asm("x8") = number;
  register long x0 asm("x0") = a;
  register long x1 asm("x1") = b;
  register long x2 asm("x2") = c;
  register long x3 asm("x3") = d;
  register long x4 asm("x4") = e;
  register long x5 asm("x5") = f;
  asm volatile("svc 0"
               : "+r"(x0)
               : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5)
               : "memory");
  return x0;
}

// Calls `function(argument)` with the stack pointer at `top`, which is a multiple of 16.
inline void CallOnStack(void* top, void (*function)(void*), void* argument) {
  register void* x0 asm("x0") = argument;
  register void (*x1)(void*) asm("x1") = function;
  register void* x2 asm("x2") = top;
  asm volatile("mov x19, sp; mov sp, x2; blr x1; mov sp, x19"
               : "+r"(x0), "+r"(x1), "+r"(x2)
               :
               : "x3", "x4", "x5", "x6", "x7", "x8", "x9", "x10", "x11", "x12", "x13", "x14", "x15",
                 "x16", "x17", "x18", "x19", "x30", "v0", "v1", "v2", "v3", "v4", "v5", "v6", "v7",
                 "v16", "v17", "v18", "v19", "v20", "v21", "v22", "v23", "v24", "v25", "v26", "v27",
                 "v28", "v29", "v30", "v31", "cc", "memory");
}

bool IsReadable(std::uint64_t address);

// Whether the thread has run no instruction since a system call. A fault leaves no such trace.
inline bool JustLeftKernel(const ucontext_t& context) {
  constexpr std::uint32_t kSvc = 0xd4000001;
  const std::uint64_t before = context.uc_mcontext.pc - 4;
  return IsReadable(before) && *reinterpret_cast<const std::uint32_t*>(before) == kSvc;
}

inline bool MayHaveLeftKernel(const ucontext_t& /*context*/) { return true; }

inline const void* StackPointer(const ucontext_t& context) {
  return reinterpret_cast<const void*>(context.uc_mcontext.sp);
}

inline long SystemCallResult(const ucontext_t& context) {
  return static_cast<long>(context.uc_mcontext.regs[0]);
}

// From an SPE timestamp, which is the virtual count of the generic timer; 0 if that makes no sense.
inline std::uint64_t NsSinceTimestamp(std::uint64_t timestamp) {
  constexpr std::uint64_t kLongestSeconds = 16;  // The product below overflows at 18.
  std::uint64_t now = 0;
  std::uint64_t hertz = 0;
  asm volatile("mrs %0, cntvct_el0; mrs %1, cntfrq_el0" : "=r"(now), "=r"(hertz));
  const std::uint64_t ticks = now - timestamp;
  return timestamp != 0 && ticks < kLongestSeconds * hertz ? ticks * 1'000'000'000 / hertz : 0;
}

using RecordedRegisters = recording::RegistersArm;
constexpr auto kHasRegisters = recording::SampleRecord::kHasRegistersArm;

inline RecordedRegisters CopyRegisters(const ucontext_t& context) {
  RecordedRegisters copy{};
  for (std::size_t i = 0; i < 31; ++i) copy.general[i] = context.uc_mcontext.regs[i];
  copy.general[31] = context.uc_mcontext.sp;
  copy.flags = context.uc_mcontext.pstate;
  return copy;
}

// Nothing unless the thread has run SVE code since its last system call, so that other programs pay
// nothing. The kernel's records in the signal frame each start with a magic number and a size.
inline std::optional<recording::FirstLanes> CopyFirstLanes(const ucontext_t& context,
                                                           std::size_t /*high_vectors_offset*/) {
  constexpr std::uint32_t kNeonRecord = 0x46508001;
  constexpr std::uint32_t kSveRecord = 0x53564501;
  constexpr std::uint32_t kMoreRecords = 0x45585401;  // They did not fit, as with long vectors.
  constexpr std::size_t kHeaderBytes = 16;
  const auto& records = context.uc_mcontext.__reserved;
  const unsigned char* vectors = nullptr;
  bool uses_sve = false;
  for (std::size_t at = 0; at + kHeaderBytes <= sizeof records;) {
    std::array<std::uint32_t, 2> header{};
    std::memcpy(header.data(), &records[at], sizeof header);
    const auto [magic, bytes] = header;
    if (bytes < kHeaderBytes || bytes > sizeof records - at) break;
    if (magic == kNeonRecord) vectors = &records[at + kHeaderBytes];
    uses_sve |= magic == kMoreRecords || (magic == kSveRecord && bytes > kHeaderBytes);
    at += bytes;
  }
  if (!uses_sve || vectors == nullptr) return std::nullopt;
  recording::FirstLanes lanes{};  // NEON's registers are the low 16 bytes of SVE's.
  for (std::size_t i = 0; i < lanes.size(); ++i) std::memcpy(&lanes[i], vectors + 16 * i, 8);
  return lanes;
}

}  // namespace stallprof::sampler
