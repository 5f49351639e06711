#pragma once

#include <cstddef>

namespace stallprof::analysis {

// The size that Student's t exceeds, in either direction, with probability `tails`.
double StudentT(double tails, std::size_t degrees);

}  // namespace stallprof::analysis
