#include "profile/sample_codec.h"

#include <zstd.h>

#include <array>
#include <memory>

namespace stallprof::profile {
namespace {

// New columns go at the end: a block may have fewer, which then keep their defaults.
constexpr std::array kColumns = {&Sample::time_ns,        &Sample::cpu,     &Sample::event,
                                 &Sample::weight,         &Sample::path,    &Sample::bucket,
                                 &Sample::flags,          &Sample::stall,   &Sample::offset,
                                 &Sample::access_address, &Sample::latency, &Sample::data_source};

constexpr std::size_t kMaxBlockBytes = kMaxSamplesInBlock * 64 * 10;

void Put(std::uint64_t value, std::string& bytes) {
  for (; value >= 0x80; value >>= 7) bytes.push_back(static_cast<char>(value | 0x80));
  bytes.push_back(static_cast<char>(value));
}

std::optional<std::uint64_t> Take(std::string_view& bytes) {
  std::uint64_t value = 0;
  for (int shift = 0; shift < 64 && !bytes.empty(); shift += 7) {
    const auto byte = static_cast<std::uint8_t>(bytes.front());
    bytes.remove_prefix(1);
    value |= std::uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) return value;
  }
  return std::nullopt;
}

}  // namespace

std::string EncodeSamples(std::span<const Sample> samples) {
  std::string bytes;
  Put(kColumns.size(), bytes);
  for (const auto column : kColumns) {
    std::uint64_t previous = 0;
    for (const Sample& sample : samples) {
      const std::uint64_t change = sample.*column - previous;
      Put((change << 1) ^ -(change >> 63), bytes);
      previous = sample.*column;
    }
  }
  thread_local const std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context(ZSTD_createCCtx(),
                                                                                  ZSTD_freeCCtx);
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_checksumFlag, 1);
  std::string block(ZSTD_compressBound(bytes.size()), '\0');
  block.resize(
      ZSTD_compress2(context.get(), block.data(), block.size(), bytes.data(), bytes.size()));
  return block;
}

std::optional<std::vector<Sample>> DecodeSamples(const std::string& block, std::size_t count) {
  const unsigned long long size = ZSTD_getFrameContentSize(block.data(), block.size());
  if (size > kMaxBlockBytes || count > kMaxSamplesInBlock) return std::nullopt;
  std::string content(size, '\0');
  if (ZSTD_decompress(content.data(), size, block.data(), block.size()) != size)
    return std::nullopt;
  std::string_view bytes = content;
  const std::uint64_t columns = Take(bytes).value_or(0);
  std::vector<Sample> samples(count);
  for (std::size_t i = 0; i < columns && i < kColumns.size(); ++i) {
    std::uint64_t value = 0;
    for (Sample& sample : samples) {
      const std::optional<std::uint64_t> change = Take(bytes);
      if (!change) return std::nullopt;
      value += (*change >> 1) ^ -(*change & 1);
      sample.*kColumns[i] = static_cast<std::int64_t>(value);
    }
  }
  if (columns == 0 || (columns <= kColumns.size() && !bytes.empty())) return std::nullopt;
  return samples;
}

}  // namespace stallprof::profile
