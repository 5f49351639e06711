// Keeps a signal handler of the program's out of tables that the hook it interrupted is changing.
// One that jumped out of the hook has left a holder that the stack has since drawn back from.
#pragma once

#include <atomic>
#include <cstdint>

#include "sampler/call_path.h"

namespace stallprof::sampler {

class HookEntry {
 public:
  // `holder` is the address of the entry that is at work, or 0.
  [[gnu::always_inline]] HookEntry(volatile std::uintptr_t& holder, const StackBounds& stack)
      : holder_(holder) {
    const auto here = reinterpret_cast<std::uintptr_t>(this);
    granted_ = holder == 0 || (holder <= here && holder > stack.low && here < stack.high);
    if (granted_) holder = here;
    std::atomic_signal_fence(std::memory_order_seq_cst);
  }
  [[gnu::always_inline]] ~HookEntry() {
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (granted_) holder_ = 0;
  }
  HookEntry(const HookEntry&) = delete;
  HookEntry& operator=(const HookEntry&) = delete;

  explicit operator bool() const { return granted_; }

 private:
  volatile std::uintptr_t& holder_;
  bool granted_;
};

}  // namespace stallprof::sampler
