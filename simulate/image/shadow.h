// Says for any address, in a few loads, which bucket and block it is in.
#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "binary/elf_file.h"
#include "simulate/model/sparse_array.h"

namespace stallprof::simulate {

struct Owner {
  std::uint32_t data = 0;   // 0 if it has not been asked for yet.
  std::uint32_t block = 0;  // 0 for none.
};

class Shadow {
 public:
  static constexpr int kPageBits = 12;
  static constexpr std::uint64_t kPageBytes = 1 << kPageBits;

  Owner At(std::uint64_t address) {
    const Page& page = pages_[address >> kPageBits];
    return page.cells == nullptr ? page.whole : page.cells[address % kPageBytes >> page.cell_bits];
  }

  // The same bucket, but for the gaps in a page whose blocks are all of one site. It spares the
  // loads of a large heap's cells, which miss.
  std::uint32_t DataNear(std::uint64_t address) {
    const Page& page = pages_[address >> kPageBits];
    return page.near[address % kPageBytes >> page.near_bits].data;
  }

  // Heap blocks have gaps between them, where only the allocator goes.
  enum class Use : std::uint8_t { kOther, kBlock, kGap };
  void Paint(binary::AddressRange range, Owner owner, Use use = Use::kOther);
  // Only where nothing is painted. The range lies in one page.
  void PaintBlanks(binary::AddressRange range, Owner owner, Use use);

 private:
  // Its cells are as large as the borders in it allow.
  struct Page {
    const Owner* near = &whole;
    Owner whole;  // With cells, that of its only site.
    std::uint8_t near_bits = kPageBits;
    std::uint8_t cell_bits = kPageBits;
    bool is_mixed = false;
    std::unique_ptr<Owner[]> cells;
  };

  std::span<Owner> CellsOf(binary::AddressRange range, Owner owner, Use use);

  using Pages = SparseArray<Page, 10>;
  Pages pages_;
};

}  // namespace stallprof::simulate
