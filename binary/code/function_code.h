// One function's instructions, and the jumps between them.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "binary/code/architecture.h"
#include "binary/code/instruction.h"

namespace stallprof::binary {

bool IsIndirectJump(const Instruction& instruction);

class FunctionCode {
 public:
  FunctionCode(const Architecture& architecture, std::uint64_t address,
               std::span<const std::uint8_t> bytes);

  const Architecture& architecture() const { return *architecture_; }
  std::size_t size() const { return instructions_.size(); }
  const Instruction& operator[](std::size_t index) const { return instructions_[index]; }
  // Of the instruction that starts at `address`.
  std::optional<std::size_t> IndexAt(std::uint64_t address) const;
  // Of the one that holds it, as a call does its caller's frame.
  std::optional<std::size_t> IndexAround(std::uint64_t address) const;

  // The jumps and branches that lead to an instruction.
  std::span<const std::size_t> JumpsTo(std::size_t index) const { return jumps_to_[index]; }
  bool FallsInto(std::size_t index) const;
  bool has_indirect_jump() const { return has_indirect_jump_; }
  // For a call that never returns.
  void EndFlowAt(std::size_t index) { instructions_[index].flow = Instruction::Flow::kEnd; }

 private:
  const Architecture* architecture_;
  std::vector<Instruction> instructions_;
  std::vector<std::vector<std::size_t>> jumps_to_;
  bool has_indirect_jump_ = false;
};

}  // namespace stallprof::binary
