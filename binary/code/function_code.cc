#include "binary/code/function_code.h"

#include <algorithm>

namespace stallprof::binary {

using Flow = Instruction::Flow;

bool IsIndirectJump(const Instruction& instruction) {
  return instruction.flow == Flow::kJump && !instruction.target_address;
}

FunctionCode::FunctionCode(const Architecture& architecture, std::uint64_t address,
                           std::span<const std::uint8_t> bytes)
    : architecture_(&architecture),
      instructions_(architecture.decode(address, bytes)),
      jumps_to_(instructions_.size()) {
  for (std::size_t from = 0; from < size(); ++from) {
    Instruction& jump = instructions_[from];
    if (IsIndirectJump(jump)) has_indirect_jump_ = true;
    if (!jump.target_address || jump.flow == Flow::kCall) continue;
    jump.target = IndexAt(*jump.target_address);
    if (jump.target) jumps_to_[*jump.target].push_back(from);
  }
}

std::optional<std::size_t> FunctionCode::IndexAround(std::uint64_t address) const {
  constexpr std::uint64_t kLongestInstruction = 15;
  const auto above = std::ranges::upper_bound(instructions_, address, {}, &Instruction::address);
  if (above == instructions_.begin() || address - above[-1].address >= kLongestInstruction) {
    return std::nullopt;
  }
  return above - instructions_.begin() - 1;
}

std::optional<std::size_t> FunctionCode::IndexAt(std::uint64_t address) const {
  const auto found = std::ranges::lower_bound(instructions_, address, {}, &Instruction::address);
  if (found == instructions_.end() || found->address != address) return std::nullopt;
  return found - instructions_.begin();
}

bool FunctionCode::FallsInto(std::size_t index) const {
  // Padding after a jump or a return is never run.
  while (index > 0 && instructions_[index - 1].operation == Operation::kNothing &&
         jumps_to_[index - 1].empty()) {
    --index;
  }
  return index > 0 && instructions_[index - 1].flow != Flow::kJump &&
         instructions_[index - 1].flow != Flow::kEnd;
}

}  // namespace stallprof::binary
