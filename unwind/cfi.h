// Runs a function's call frame instructions (DWARF 5, section 6.4.2) to get the rules at one
// address.
#pragma once

#include <array>
#include <cstdint>

#include "unwind/arch.h"
#include "unwind/eh_frame.h"

namespace stallprof::unwind {

// How to get a value in the caller's frame. CFA is the caller's stack pointer at the call.
struct Rule {
  enum Kind : std::uint8_t {
    kUnchanged,
    kUndefined,
    kAtOffset,      // value = [CFA + offset]
    kOffset,        // value = CFA + offset
    kRegister,      // value = registers[number] + offset
    kAtExpression,  // value = [expression]
    kExpression,    // value = expression
  };
  Kind kind;
  std::uint8_t number;
  std::uint32_t expression_bytes;
  union {
    std::int64_t offset;
    const std::uint8_t* expression;
  };
};

struct FrameRules {
  Rule cfa;
  std::array<Rule, kRegisterCount> registers;
};

// A few kilobytes, which is too much for the stack of a program's thread.
struct CfiWorkspace {
  FrameRules current;  // The result.
  FrameRules initial;
  std::array<FrameRules, 4> remembered;
};

bool FindRules(const FrameDescription& description, std::uint64_t pc, CfiWorkspace& workspace);

}  // namespace stallprof::unwind
