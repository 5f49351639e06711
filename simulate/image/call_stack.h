// One thread's calls in progress. They are ended by the stack pointer rather than by matching
// returns, so that longjmp, exceptions and tail calls need no care.
#pragma once

#include <cstdint>
#include <vector>

#include "binary/elf_file.h"
#include "simulate/image/callers.h"
#include "simulate/rules/names.h"

namespace stallprof::simulate {

class CallStack {
 public:
  struct Call {
    std::uint64_t stack_pointer = ~std::uint64_t{0};  // As the callee began.
    Callers::Id path = recording::CallerRecord::kEmpty;
    bool is_signal = false;
    bool is_large = false;
    bool is_allocator = false;
    bool is_watched = false;      // Its end matters, for one of those two or for its entries.
    NameSet under = 0;            // The functions that the callers are in.
    recording::Frame target = 0;  // Of a direct call.
    // The functions that have begun in it, which are several after tail calls, and where the last
    // one did. They are kept only for rules and filters.
    std::uint64_t entries = 0;
    NameSet begun = 0;
    recording::Frame entry = 0;
  };

  Call& top() { return calls_.back(); }
  bool has_calls() const { return calls_.size() > 1; }
  void Push(const Call& call) { calls_.push_back(call); }

  // The handler runs on `alternate`, unless that is empty.
  void PushSignal(Call call, binary::AddressRange alternate) {
    call.is_signal = true;
    if (alternate.end != 0 && alternate_depth_ == 0) {
      alternate_ = alternate;
      alternate_depth_ = calls_.size();
    }
    calls_.push_back(call);
  }

  // Each calls `on_end` for a watched call while that is still the top.
  template <typename OnEnd>
  void EndUpTo(std::uint64_t stack_pointer, OnEnd on_end) {
    std::size_t kept = 1;
    if (alternate_depth_ != 0) [[unlikely]] {
      if (alternate_.Holds(stack_pointer)) kept = alternate_depth_ + 1;
      while (kept == 1 && alternate_depth_ != 0) Pop(on_end);
    }
    while (calls_.size() > kept && top().stack_pointer <= stack_pointer) Pop(on_end);
  }

  template <typename OnEnd>
  void EndSignal(OnEnd on_end) {
    std::size_t depth = calls_.size() - 1;
    while (depth != 0 && !calls_[depth].is_signal) --depth;
    while (depth != 0 && calls_.size() > depth) Pop(on_end);
  }

 private:
  template <typename OnEnd>
  void Pop(OnEnd& on_end) {
    if (top().is_watched) on_end(top());
    calls_.pop_back();
    if (calls_.size() == alternate_depth_) alternate_depth_ = 0;
  }

  std::vector<Call> calls_{1};
  binary::AddressRange alternate_{};
  std::size_t alternate_depth_ = 0;  // Of the signal that went there; 0 if none has.
};

}  // namespace stallprof::simulate
