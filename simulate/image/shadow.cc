#include "simulate/image/shadow.h"

#include <algorithm>
#include <bit>

namespace stallprof::simulate {

std::span<Owner> Shadow::CellsOf(binary::AddressRange range) {
  constexpr int kMallocBits = 4;
  Page& page = pages_[range.start >> kPageBits];
  const bool is_whole = range.end - range.start == kPageBytes;
  if (is_whole && page.cells == nullptr) return {&page.whole, 1};
  const int bits = std::min(std::countr_zero(range.start | range.end), kMallocBits);
  if (bits < page.cell_bits) {
    auto finer = std::make_unique<Owner[]>(kPageBytes >> bits);
    for (std::uint64_t i = 0; i < kPageBytes >> bits; ++i) {
      finer[i] = page.cells == nullptr ? page.whole : page.cells[i >> (page.cell_bits - bits)];
    }
    page = {std::move(finer), {}, bits};
  }
  return {&page.cells[range.start % kPageBytes >> page.cell_bits],
          (range.end - range.start) >> page.cell_bits};
}

void Shadow::Paint(binary::AddressRange range, Owner owner) {
  constexpr std::uint64_t kPartBytes = Pages::kPartSize * kPageBytes;
  for (std::uint64_t at = range.start, end = 0; at < range.end; at = end) {
    // Programs reserve terabytes that they never use.
    const bool is_blank = owner.data == 0 && !pages_.HasPartOf(at >> kPageBits);
    end = std::min(range.end, (at | ((is_blank ? kPartBytes : kPageBytes) - 1)) + 1);
    if (is_blank) continue;
    if (end - at == kPageBytes) {
      pages_[at >> kPageBits] = {nullptr, owner};
    } else {
      std::ranges::fill(CellsOf({at, end}), owner);
    }
  }
}

void Shadow::PaintGaps(binary::AddressRange range, Owner owner) {
  for (Owner& cell : CellsOf(range)) {
    if (cell.data == 0) cell = owner;
  }
}

}  // namespace stallprof::simulate
