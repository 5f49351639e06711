// Packs a thread's samples into the `data` of a sample_blocks row: one zstd frame that holds the
// number of columns and then each column in turn, as zigzag LEB128 differences from the row before.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "profile/model.h"

namespace stallprof::profile {

constexpr std::size_t kMaxSamplesInBlock = 65536;

std::string EncodeSamples(std::span<const Sample> samples);

// Nothing if the block is damaged.
std::optional<std::vector<Sample>> DecodeSamples(const std::string& block, std::size_t count);

}  // namespace stallprof::profile
