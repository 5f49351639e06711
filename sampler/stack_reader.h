// The memory that a walk of the calling thread reads.
#pragma once

#include <cstdint>
#include <cstring>

#include "sampler/call_path.h"
#include "sampler/system.h"

namespace stallprof::sampler {

// Reads the thread's own stack directly. Anything else (a coroutine's stack, an alternate signal
// stack, a wild pointer) is tried through the kernel first, once for each page.
class StackReader {
 public:
  StackReader(StackBounds stack, std::uint64_t sp) {
    // The low bound is approximate, so a stack pointer near it may belong to some other stack.
    if (sp < stack.high && stack.high - sp < (stack.high - stack.low) / 2) {
      low_ = sp;
      bytes_ = stack.high - sp;
    }
  }

  bool Read(std::uint64_t address, std::uint64_t& word) {
    if (address % 4 != 0 || address - low_ >= bytes_) {
      constexpr std::uint64_t kPageBytes = 4096;
      if (address - readable_page_ > kPageBytes - sizeof word || readable_page_ == 0) {
        if (!IsReadable(address)) return false;
        readable_page_ = address & -kPageBytes;
      }
    }
    std::memcpy(&word, reinterpret_cast<const void*>(address), sizeof word);
    return true;
  }

 private:
  std::uint64_t low_ = 0;
  std::uint64_t bytes_ = 0;
  std::uint64_t readable_page_ = 0;
};

}  // namespace stallprof::sampler
