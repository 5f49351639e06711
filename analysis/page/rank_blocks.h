#pragma once

#include <cstdint>

#include "analysis/table.h"

namespace stallprof::analysis {

// If the matrix view has too many rows for a page, sums them by square blocks of ranks, each named
// by its first rank. Returns the ranks in a block.
std::int64_t CoarsenMatrix(Table& matrix);

}  // namespace stallprof::analysis
