// What one turn of a loop does, apart from the loops inside it. All of it is static: it counts
// instructions on every branch alike, and says nothing of traffic to memory.
#pragma once

#include <absl/container/flat_hash_set.h>

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "binary/code/control_flow.h"
#include "binary/code/loop_values.h"

namespace stallprof::binary {

enum class Pattern : std::uint8_t {
  kFixed,       // The same address in every turn.
  kUnitStride,  // With its neighbours in the loop, it leaves no gap.
  kStrided,
  kIndirect,        // The address comes from other data.
  kPointerChasing,  // It comes from what an earlier turn loaded in the same way.
  kComputed,        // It comes from arithmetic that does not go in even steps, or from a call.
};

std::string_view NameOf(Pattern pattern);

struct LoopAccess {
  std::size_t instruction;
  Pattern pattern;
  // In bytes, from one element to the next. Nothing if it is uneven or set at run time.
  std::optional<std::int64_t> stride;
  bool runs_every_turn = false;
  int bytes = 0;
};

class LoopBody {
 public:
  // Longer loops, with those inside them, have no accesses listed.
  static constexpr std::size_t kMostInstructions = 20'000;

  // Finding `accesses` takes far longer than the counts.
  LoopBody(const FunctionCode& code, const ControlFlow& flow, std::size_t loop,
           bool with_accesses = true);

  const LoopAccess* AccessAt(std::size_t instruction) const;

  // The registers that hold strides all through the loop.
  RegisterSet stride_registers() const { return stride_registers_; }
  // `accesses`, with the strides that they have in a thread that is inside the loop.
  std::vector<LoopAccess> AccessesIn(const MachineState& state) const;

  int instructions = 0;
  int loads = 0;  // An instruction that does both counts as both. Prefetches do not count.
  int stores = 0;
  int moved_bytes = 0;
  int flops = 0;
  int calls = 0;
  // Of most of its floating-point operations, or else of most bytes that it moves; 0 if scalar.
  int vector_bits = 0;
  bool is_scalable = false;
  std::vector<LoopAccess> accesses;  // In order of address.

 private:
  // An access that moves in even steps.
  struct Walk {
    std::size_t access;
    LinearSum address;
    LinearSum step;
  };

  void FindStrides(const std::vector<Walk>& walks, int vector_scale,
                   std::vector<LoopAccess>& found) const;
  void FindAccesses(LoopValues values, const absl::flat_hash_set<std::size_t>& unconditional);

  const FunctionCode* code_;
  std::vector<Walk> walks_;
  RegisterSet fixed_registers_ = 0;
  RegisterSet stride_registers_ = 0;
};

}  // namespace stallprof::binary
