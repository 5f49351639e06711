#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "simulate/image/call_stack.h"
#include "simulate/image/memory.h"
#include "simulate/image/regions.h"
#include "simulate/image/tallies.h"

namespace stallprof::simulate {

// The outermost call of the allocator that a thread is in.
struct Allocation {
  Allocator allocator = Allocator::kNone;
  DataList::Id data = 0;
  std::uint64_t bytes = 0;
  std::optional<Block> old;  // What it frees or moves.
};

struct Thread {
  explicit Thread(std::size_t fates) : tallies(fates) {}

  std::uint64_t tid = 0;
  std::uint64_t start_ns = 0;
  std::uint64_t stream = 0;  // In the recording; 0 until it is there.
  binary::AddressRange stack{};
  std::uint64_t thread_pointer = 0;
  CallStack calls;
  Allocation allocation;
  Regions regions;
  Tallies tallies;
  std::vector<Hierarchy> caches;  // The baseline's, and each what-if's.
};

}  // namespace stallprof::simulate
