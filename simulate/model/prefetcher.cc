#include "simulate/model/prefetcher.h"

#include <algorithm>
#include <cstdlib>

namespace stallprof::simulate {

Prefetcher::Addresses Prefetcher::Watch(std::uint64_t instruction, std::uint64_t address,
                                        bool is_new) {
  Addresses wanted;
  if (level_.prefetches_streams && is_new) FollowStream(address / level_.line_bytes, wanted);
  if (level_.prefetches_strides) FollowStride(instruction, address, wanted);
  return wanted;
}

void Prefetcher::FollowStream(std::uint64_t line, Addresses& wanted) {
  for (Stream& stream : streams_) {
    const std::uint64_t step = line - stream.line;
    if (step != 1 && step != ~std::uint64_t{0}) continue;
    stream = {line, ++uses_};
    for (std::uint64_t ahead = 1; ahead <= level_.distance; ++ahead) {
      wanted.push_back((line + ahead * step) * level_.line_bytes);
    }
    return;
  }
  *std::ranges::min_element(streams_, {}, &Stream::last_use) = {line, ++uses_};
}

void Prefetcher::FollowStride(std::uint64_t instruction, std::uint64_t address, Addresses& wanted) {
  Stride& stride = strides_[instruction % strides_.size()];
  const auto step = static_cast<std::int64_t>(address - stride.address);
  const bool is_known = stride.instruction == instruction;
  if (is_known && step != 0 && step == stride.step) {
    const auto line = static_cast<std::int64_t>(level_.line_bytes);
    const std::int64_t leap = std::abs(step) >= line ? step : step < 0 ? -line : line;
    wanted.push_back(address + leap * level_.distance);
  }
  stride = {instruction, address, is_known ? step : 0};
}

}  // namespace stallprof::simulate
