// Runs one instruction on symbolic values.
//
// It follows registers and the words of the function's own stack. Any other memory is taken to
// hold one value throughout, and 32-bit arithmetic never to wrap: that is close enough to tell
// where a pointer came from, and no basis for computing an address.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <deque>
#include <optional>
#include <vector>

#include "binary/code/function_code.h"
#include "binary/data/imports.h"
#include "binary/data/terms.h"

namespace stallprof::binary {

using ValueId = std::uint32_t;
constexpr ValueId kNoValue = 0;  // Floating point, or nothing that the code may read.

struct SymbolicState {
  using Slot = std::pair<TermId, std::int64_t>;  // A kStack term and an offset.

  // After the registers, the second word of each vector register.
  std::array<ValueId, 2 * kAllRegisters - kGeneralRegisters> registers{};
  std::vector<std::pair<Slot, ValueId>> slots;  // Sorted. States are copied more than changed.

  // The first of `slots` that is not below `slot`.
  template <typename Slots>
  static auto From(Slots& slots, Slot slot) {
    return std::partition_point(slots.begin(), slots.end(),
                                [slot](const auto& entry) { return entry.first < slot; });
  }
  ValueId ValueOf(Slot slot) const {
    const auto found = From(slots, slot);
    return found != slots.end() && found->first == slot ? found->second : kNoValue;
  }
  ValueId& PlaceOf(Slot slot) {
    const auto found = From(slots, slot);
    const bool is_there = found != slots.end() && found->first == slot;
    return (is_there ? found : slots.emplace(found, slot, kNoValue))->second;
  }

  bool operator==(const SymbolicState&) const = default;
};

// A jump that leaves the function for another one.
bool IsTailCall(const Instruction& instruction);

class Evaluator {
 public:
  struct Store {
    std::size_t at;
    Value address;
    ValueId value;
  };

  Evaluator(const FunctionCode& code, Imports& imports, Terms& terms);

  SymbolicState AtEntry();
  // A tail call runs as a call. Stores of what may be pointers are added to `stores`, unless null.
  void Run(std::size_t at, SymbolicState& state, std::vector<Store>* stores);

  std::optional<Value> AddressOf(std::size_t at, const SymbolicState& state);
  ValueId Read(const Value& address, const SymbolicState& state);

  const Value& operator[](ValueId id) const { return values_[id]; }
  ValueId Intern(const Value& value);

 private:
  using Words = std::array<ValueId, 2>;

  std::optional<SymbolicState::Slot> SlotAt(const Value& address) const;
  ValueId Loaded(const Value& address, std::size_t since);
  Value Number(std::size_t at, std::int64_t which);
  Value Derived(Term::Kind kind, std::size_t at, std::vector<Value> sources, std::int64_t unit = 1);
  Value Scaled(const Value& value, std::int64_t factor, std::size_t at);
  Value General(int number, std::size_t at, const SymbolicState& state);
  Value Input(std::size_t which, std::size_t at, const SymbolicState& state);
  Words WordsOf(std::size_t which, std::size_t at, const SymbolicState& state);
  std::optional<Value> Arithmetic(std::size_t at, const SymbolicState& state);
  Words ResultOf(std::size_t at, const SymbolicState& state);
  void Write(const Store& store, int bytes, SymbolicState& state, std::vector<Store>* stores);
  void Call(std::size_t at, SymbolicState& state);
  bool PushOrPop(std::size_t at, SymbolicState& state, std::vector<Store>* stores);
  void SetRegister(int number, Words words, std::size_t at, SymbolicState& state);

  const FunctionCode& code_;
  const Architecture& architecture_;
  Imports& imports_;
  Terms& terms_;
  std::deque<Value> values_{1};
  absl::flat_hash_map<Value, ValueId> ids_;
};

}  // namespace stallprof::binary
