#include "simulate/image/what_if.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

namespace stallprof::simulate {
namespace {

using Change = LayoutChange::Kind;

constexpr std::uint64_t kArenaBytes = std::uint64_t{1} << 52;
// Past the span of any cache's way, so a moved block keeps the sets that it had.
constexpr std::uint64_t kLargestModulus = std::uint64_t{1} << 26;

std::uint64_t ArenaOf(std::uint64_t address) { return address & ~(kArenaBytes - 1); }

}  // namespace

std::uint64_t WhatIf::Arena::Take(std::uint64_t bytes, std::uint64_t modulus,
                                  std::uint64_t residue) {
  if (std::vector<std::uint64_t>& same = unused[bytes]; !same.empty()) {
    const std::uint64_t start = same.back();
    same.pop_back();
    return start;
  }
  const std::uint64_t start = next + ((residue - next) & (modulus - 1));
  next = start + bytes;
  return start;
}

WhatIf::WhatIf(const Plan& plan, std::size_t number, Board& board)
    : plan_(plan), number_(number), board_(board) {
  for (const LayoutChange& change : plan.what_ifs[number - 1].changes) {
    const std::uint64_t arena = kArenaBytes * (members_.size() + 1);
    members_.emplace_back(change.arrays.size(), Member{0, {arena}});
    if (change.kind == Change::kPack) packed_ |= change.arrays[0];
  }
}

const WhatIf::Mover* WhatIf::MoverOf(const Block& block, const Data& data) {
  const auto [known, is_new] = movers_.try_emplace(block.data);
  const std::vector<LayoutChange>& changes = plan_.what_ifs[number_ - 1].changes;
  for (std::size_t i = 0; is_new && i < changes.size(); ++i) {
    const auto array = std::ranges::find_if(
        changes[i].arrays, [&data](NameSet name) { return (name & data.names) != 0; });
    if (array == changes[i].arrays.end()) continue;
    absl::StatusOr<Layout> layout =
        Layout::Make(changes[i], Shape::Of(data.type), block.bytes, plan_.names);
    if (!layout.ok()) {
      board_.Warn(fmt::format("what-if {} leaves {} as it is: {}", number_, data.label,
                              std::string(layout.status().message())));
      break;
    }
    if (!layout->summary().empty()) {
      board_.Note(fmt::format("In what-if {}, {} {}.", number_, data.label, layout->summary()));
    }
    const std::size_t member = array - changes[i].arrays.begin();
    members_[i][member].element_bytes = layout->element_bytes();
    known->second = Mover{*std::move(layout), &changes[i], &members_[i], member};
    break;
  }
  return known->second ? &*known->second : nullptr;
}

// Structs that are allocated one by one are split as the elements of one long array.
bool WhatIf::IsPooled(const Placement& placement) {
  const Layout& layout = placement.mover->layout;
  return layout.kind() == Change::kSplit && placement.bytes == layout.element_bytes();
}

void WhatIf::Begin(std::uint32_t id, const Block& block, const Data& data) {
  const Mover* mover = MoverOf(block, data);
  if (mover == nullptr) return;
  if (id >= placements_.size()) placements_.resize(id + 1);
  Placement& placement = placements_[id] = {mover, block.start, block.bytes, block.start};
  Arena& arena = (*mover->members)[mover->member].arena;
  const auto take = [&](std::uint64_t bytes, std::uint64_t modulus, std::uint64_t residue) {
    placement.taken = std::max<std::uint64_t>(bytes, 1);
    placement.start = arena.Take(placement.taken, modulus, residue);
  };
  constexpr std::uint64_t kMallocAlignment = 16;
  const bool is_small = block.bytes < Shadow::kPageBytes;
  const std::uint64_t modulus =
      is_small ? kMallocAlignment : std::min(std::bit_ceil(block.bytes), kLargestModulus);
  const std::uint64_t alignment = mover->change->bytes;
  const std::uint64_t new_bytes = mover->layout.NewBytes(block.bytes);
  if (mover->layout.kind() == Change::kPack || IsPooled(placement)) {
    take(block.bytes,
         IsPooled(placement) ? 1 : std::uint64_t{1} << std::countr_zero(block.bytes | 8), 0);
  } else if (mover->layout.kind() == Change::kAlign) {
    if (block.start % alignment == 0) return;
    take(block.bytes, std::max(modulus, alignment), (block.start | (alignment - 1)) + 1);
  } else if (mover->layout.kind() == Change::kInterleave) {
    // Its place is counted in elements, so that the arrays' nth blocks lie together.
    take(block.bytes / mover->layout.element_bytes(), 1, 0);
  } else if (new_bytes > block.bytes) {
    take(new_bytes, modulus, block.start);
  }
}

void WhatIf::End(std::uint32_t id) {
  if (!Moves(id)) return;
  const Placement placement = std::exchange(placements_[id], {});
  if (placement.taken == 0) return;
  (*placement.mover->members)[placement.mover->member].arena.unused[placement.taken].push_back(
      placement.start);
}

Layout::Run WhatIf::Find(const Placement& placement, std::uint64_t offset) {
  const Mover& mover = *placement.mover;
  const std::uint64_t arena = ArenaOf(placement.start);
  if (mover.layout.kind() == Change::kInterleave) {
    const std::uint64_t own = mover.layout.element_bytes();
    std::uint64_t before = 0;
    std::uint64_t all = 0;
    for (std::size_t i = 0; const Member& member : *mover.members) {
      if (i++ == mover.member) before = all;
      all += member.element_bytes != 0 ? member.element_bytes : own;
    }
    return {arena + (placement.start - arena + offset / own) * all + before + offset % own,
            own - offset % own};
  }
  constexpr std::uint64_t kPoolBytes = std::uint64_t{1} << 40;
  const bool is_pooled = IsPooled(placement);
  Layout::Run run = is_pooled ? mover.layout.Find(placement.start - arena + offset, kPoolBytes)
                              : mover.layout.Find(offset, placement.bytes);
  run.offset += is_pooled ? arena + kArenaBytes / 2 : placement.start;
  return run;
}

}  // namespace stallprof::simulate
