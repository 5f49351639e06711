#include "simulate/image/shadow.h"

#include <algorithm>
#include <bit>

namespace stallprof::simulate {

std::span<Owner> Shadow::CellsOf(binary::AddressRange range, Owner owner, Use use) {
  constexpr int kMallocBits = 4;
  Page& page = pages_[range.start >> kPageBits];
  const bool is_whole = range.end - range.start == kPageBytes;
  if (is_whole && page.cells == nullptr) {
    if (page.whole.data == 0) page.is_mixed = use != Use::kGap;
    return {&page.whole, 1};
  }
  const int bits = std::min(std::countr_zero(range.start | range.end), kMallocBits);
  if (bits < page.cell_bits) {
    auto finer = std::make_unique<Owner[]>(kPageBytes >> bits);
    for (std::uint64_t i = 0; i < kPageBytes >> bits; ++i) {
      finer[i] = page.cells == nullptr ? page.whole : page.cells[i >> (page.cell_bits - bits)];
    }
    if (page.cells == nullptr) page.whole = {};
    page.cells = std::move(finer);
    page.cell_bits = bits;
  }
  if (use == Use::kBlock && page.whole.data == 0) page.whole.data = owner.data;
  page.is_mixed |= use == Use::kOther || (use == Use::kBlock && page.whole.data != owner.data);
  const bool has_one_site = !page.is_mixed && page.whole.data != 0;
  page.near = has_one_site ? &page.whole : page.cells.get();
  page.near_bits = has_one_site ? kPageBits : page.cell_bits;
  return {&page.cells[range.start % kPageBytes >> page.cell_bits],
          (range.end - range.start) >> page.cell_bits};
}

void Shadow::Paint(binary::AddressRange range, Owner owner, Use use) {
  constexpr std::uint64_t kPartBytes = Pages::kPartSize * kPageBytes;
  for (std::uint64_t at = range.start, end = 0; at < range.end; at = end) {
    // Programs reserve terabytes that they never use.
    const bool is_blank = owner.data == 0 && !pages_.HasPartOf(at >> kPageBits);
    end = std::min(range.end, (at | ((is_blank ? kPartBytes : kPageBytes) - 1)) + 1);
    if (is_blank) continue;
    if (end - at == kPageBytes) {
      Page& page = pages_[at >> kPageBits];
      page = {&page.whole, owner};
      page.is_mixed = owner.data != 0 && use != Use::kGap;
    } else {
      std::ranges::fill(CellsOf({at, end}, owner, use), owner);
    }
  }
}

void Shadow::PaintBlanks(binary::AddressRange range, Owner owner, Use use) {
  for (Owner& cell : CellsOf(range, owner, use)) {
    if (cell.data == 0) cell = owner;
  }
}

}  // namespace stallprof::simulate
