// Finds what a register held before an instruction, from the registers after it.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "binary/code/function_code.h"

namespace stallprof::binary {

// A register that has been overwritten is found by undoing what was added to it, or is computed
// again from up to 16 instructions before, back to a join or a call, if their own inputs survive.
// Memory is never known.
class Replay {
 public:
  // `state` is the machine once the instructions before `end` have run.
  Replay(const FunctionCode& code, std::size_t end, const MachineState& state);

  std::optional<std::uint64_t> RegisterBefore(int number, std::size_t index) const;
  std::optional<std::uint64_t> AddressOf(std::size_t index) const;

 private:
  // Counting back from `end`, an index follows the way that the thread came, jumps included.
  const Instruction& Step(std::size_t index) const;
  bool Survives(int number, std::size_t from) const;
  std::optional<std::uint64_t> Undo(int number, std::size_t from) const;
  std::optional<std::uint64_t> Redo(int number, std::size_t index) const;
  std::optional<std::uint64_t> AddedTo(int number, std::size_t index) const;
  std::optional<std::uint64_t> FirstIndex(std::size_t index) const;
  std::optional<std::uint64_t> ResultOf(std::size_t index) const;
  std::optional<std::uint64_t> ValueOf(const Operand& operand, std::size_t index) const;
  int ScaleOf(std::size_t index) const { return Step(index).is_scalable ? state_.vector_scale : 1; }

  const FunctionCode& code_;
  std::size_t end_;
  std::vector<std::size_t> way_back_;
  const MachineState& state_;
  // By register and instruction. Without it, 16 steps with three inputs each could take 3^16.
  mutable std::map<std::pair<int, std::size_t>, std::optional<std::uint64_t>> known_;
};

}  // namespace stallprof::binary
