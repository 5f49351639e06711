// Where the values of one function come from and where they go, from its machine code alone.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <optional>
#include <set>
#include <span>
#include <vector>

#include "binary/code/control_flow.h"
#include "binary/data/evaluator.h"

namespace stallprof::binary {

class ValueFlow {
 public:
  static constexpr std::size_t kMostInstructions = 40'000;

  // What instruction `at` does with a value.
  struct Use {
    enum class Kind : std::uint8_t { kStored, kPassed, kReturned, kMerged };
    Kind kind;
    std::size_t at;
    Value value;
    Value into;  // The address of a store, or the merge.
    int number;  // The register of an argument.
  };

  // Of a function with more than kMostInstructions, nothing is known.
  ValueFlow(const FunctionCode& code, const ControlFlow& control, Imports& imports);
  ValueFlow(const ValueFlow&) = delete;
  ValueFlow& operator=(const ValueFlow&) = delete;

  const FunctionCode& code() const { return code_; }
  Terms& terms() { return terms_; }

  // Each is empty for code that is never reached. They are fastest in the order of the code.
  std::optional<Value> RegisterBefore(int number, std::size_t at);
  std::optional<Value> ContentBefore(const Value& address, std::size_t at);
  std::optional<Value> AddressOf(std::size_t at);

  // What the register holds at most instructions: a frame's base, outside prologue and epilogue.
  std::optional<Value> Usual(int number);

  // Of the values in which the term may be the pointer.
  std::span<const Use> UsesOf(TermId term) const;
  std::span<const Value> results() const { return results_; }  // Each once.

 private:
  using Slot = SymbolicState::Slot;  // A register is a slot of no term.

  struct CodeBlock {
    std::size_t first;
    std::size_t end;
    std::vector<std::size_t> from;  // The blocks that lead here.
  };

  void OrderBlocks(const ControlFlow& control);
  SymbolicState Join(std::size_t block, std::span<const SymbolicState> outs);
  bool FindLoopChanges(std::size_t block, std::span<const SymbolicState> outs);
  void GatherMerges(std::size_t block, std::span<const SymbolicState> outs,
                    std::vector<TermId>& merges);
  void GatherUses(std::span<const TermId> merges);
  void AddUse(Use use);
  ValueId MergeOf(std::size_t block, Slot slot);
  const SymbolicState* StateBefore(std::size_t at);

  const FunctionCode& code_;
  Terms terms_;
  Evaluator evaluator_;
  std::vector<CodeBlock> blocks_;  // Each after all that lead to it, but by a loop's way back.
  std::vector<std::uint32_t> block_of_;
  std::vector<SymbolicState> ins_;
  std::vector<std::set<Slot>> changing_;  // In the loop that a block heads.
  absl::flat_hash_map<TermId, std::vector<Use>> uses_;
  std::vector<Value> results_;
  absl::flat_hash_map<int, std::optional<Value>> usual_;
  std::optional<std::size_t> cursor_at_;
  SymbolicState cursor_;
};

}  // namespace stallprof::binary
