// How a memory access behaves from one turn of its loop to the next, judged from the code alone.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "binary/x86_64/function_code.h"

namespace stallprof::binary::x86_64 {

// The bytes by which the address of instruction `index` moves in each turn of the innermost loop
// around it, if that is a constant.
std::optional<std::int64_t> StrideOf(const FunctionCode& code, std::size_t index);

// Whether the pointer that instruction `index` loads can come back as its own base, through moves,
// stack slots or unrolled copies of the load. The pointer then lies in the same structure.
bool ChasesPointers(const FunctionCode& code, std::size_t index);

}  // namespace stallprof::binary::x86_64
