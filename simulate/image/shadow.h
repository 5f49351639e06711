// Says for any address, in a few loads, which bucket and block it is in.
#pragma once

#include <cstdint>
#include <memory>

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

  void Paint(binary::AddressRange range, Owner owner);
  // Only where nothing is painted. The range lies in one page.
  void PaintGaps(binary::AddressRange range, Owner owner);

 private:
  // Its cells are as large as the borders in it allow.
  struct Page {
    std::unique_ptr<Owner[]> cells;
    Owner whole;
    int cell_bits = kPageBits;
  };

  std::span<Owner> CellsOf(binary::AddressRange range);

  using Pages = SparseArray<Page, 10>;
  Pages pages_;
};

}  // namespace stallprof::simulate
