// One --what-if in one image: it gives the blocks that it changes their new addresses.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/node_hash_map.h>

#include <cstdint>
#include <optional>
#include <vector>

#include "simulate/image/layout.h"
#include "simulate/image/memory.h"

namespace stallprof::simulate {

class WhatIf {
 public:
  WhatIf(const Plan& plan, std::size_t number, Board& board);

  void Begin(std::uint32_t id, const Block& block, const Data& data);
  void End(std::uint32_t id);

  // The allocator then has no work to do for that bucket.
  bool Packs(const Data& data) const { return (data.names & packed_) != 0; }

  bool Moves(std::uint32_t block) const {
    return block < placements_.size() && placements_[block].mover != nullptr;
  }

  // For an access to a block that it Moves: calls `use` with the address and size of each piece.
  template <typename Use>
  void ForEachPiece(std::uint32_t block, std::uint64_t address, std::uint64_t bytes,
                    Use use) const {
    const Placement& placement = placements_[block];
    std::uint64_t start = 0;
    std::uint64_t length = 0;
    for (std::uint64_t offset = address - placement.old_start, end = offset + bytes;
         offset < end;) {
      const Layout::Run run = Find(placement, offset);
      const std::uint64_t taken = std::min(run.bytes, end - offset);
      offset += taken;
      if (run.is_padding) continue;
      if (length != 0 && run.offset != start + length) use(start, std::exchange(length, 0));
      if (length == 0) start = run.offset;
      length += taken;
    }
    if (length != 0) use(start, length);
  }

 private:
  // Addresses that no program has, for blocks that no longer fit where they are.
  struct Arena {
    std::uint64_t next;
    absl::flat_hash_map<std::uint64_t, std::vector<std::uint64_t>> unused;  // By size.

    // A new one lies at `residue` past a multiple of `modulus`.
    std::uint64_t Take(std::uint64_t bytes, std::uint64_t modulus, std::uint64_t residue);
  };

  // What one of a change's arrays shares with the others.
  struct Member {
    std::uint64_t element_bytes = 0;  // 0 until it is met.
    Arena arena;
  };

  // For the blocks of one bucket.
  struct Mover {
    Layout layout;
    const LayoutChange* change;
    std::vector<Member>* members;
    std::size_t member;
  };

  struct Placement {
    const Mover* mover = nullptr;
    std::uint64_t old_start = 0;
    std::uint64_t bytes = 0;
    std::uint64_t start = 0;
    std::uint64_t taken = 0;  // From the arena.
  };

  const Mover* MoverOf(const Block& block, const Data& data);
  static bool IsPooled(const Placement& placement);
  // With an address for its offset.
  static Layout::Run Find(const Placement& placement, std::uint64_t offset);

  const Plan& plan_;
  const std::size_t number_;
  Board& board_;
  NameSet packed_ = 0;
  std::vector<std::vector<Member>> members_;  // By change.
  absl::node_hash_map<DataList::Id, std::optional<Mover>> movers_;
  std::vector<Placement> placements_;  // By block.
};

}  // namespace stallprof::simulate
