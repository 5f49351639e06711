// Watches the accesses that reach a cache, and says which lines to fetch ahead of them.
#pragma once

#include <absl/container/inlined_vector.h>

#include <array>
#include <cstdint>

#include "simulate/model/machine.h"

namespace stallprof::simulate {

class Prefetcher {
 public:
  using Addresses = absl::InlinedVector<std::uint64_t, 8>;

  explicit Prefetcher(const Level& level) : level_(level) {}

  // `is_new` is for a miss, and for the first use of a prefetched line.
  Addresses Watch(std::uint64_t instruction, std::uint64_t address, bool is_new);

 private:
  // Neighbouring lines that were needed one after the other, upwards or downwards.
  struct Stream {
    std::uint64_t line = 0;
    std::uint64_t last_use = 0;
  };

  // An instruction that has moved by the same step twice.
  struct Stride {
    std::uint64_t instruction = 0;
    std::uint64_t address = 0;
    std::int64_t step = 0;
  };

  void FollowStream(std::uint64_t line, Addresses& wanted);
  void FollowStride(std::uint64_t instruction, std::uint64_t address, Addresses& wanted);

  const Level level_;
  std::array<Stream, 32> streams_;
  std::array<Stride, 509> strides_;
  std::uint64_t uses_ = 0;
};

}  // namespace stallprof::simulate
