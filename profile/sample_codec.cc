#include "profile/sample_codec.h"

#include <zstd.h>

#include <cstring>
#include <memory>

namespace stallprof::profile {
namespace {

constexpr std::size_t kMaxBlockBytes = kMaxSamplesInBlock * 64 * 10;

constexpr std::size_t kLongestNumber = 10;

char* Put(std::uint64_t value, char* to) {
  for (; value >= 0x80; value >>= 7) *to++ = static_cast<char>(value | 0x80);
  *to++ = static_cast<char>(value);
  return to;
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

std::string EncodeRows(std::span<const std::byte> rows, std::size_t columns) {
  const auto bytes = std::make_unique_for_overwrite<char[]>(kLongestNumber * (1 + rows.size() / 8));
  char* end = Put(columns, bytes.get());
  for (std::size_t column = 0; column < columns; ++column) {
    std::uint64_t previous = 0;
    for (std::size_t at = 8 * column; at < rows.size(); at += 8 * columns) {
      std::uint64_t value = 0;
      std::memcpy(&value, &rows[at], sizeof value);
      const std::uint64_t change = value - previous;
      end = Put((change << 1) ^ -(change >> 63), end);
      previous = value;
    }
  }
  thread_local const std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context(ZSTD_createCCtx(),
                                                                                  ZSTD_freeCCtx);
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_checksumFlag, 1);
  const auto size = static_cast<std::size_t>(end - bytes.get());
  std::string block(ZSTD_compressBound(size), '\0');
  block.resize(ZSTD_compress2(context.get(), block.data(), block.size(), bytes.get(), size));
  return block;
}

bool DecodeRows(const std::string& block, std::span<std::byte> rows, std::size_t columns) {
  const unsigned long long size = ZSTD_getFrameContentSize(block.data(), block.size());
  if (size > kMaxBlockBytes) return false;
  std::string content(size, '\0');
  if (ZSTD_decompress(content.data(), size, block.data(), block.size()) != size) return false;
  std::string_view bytes = content;
  const std::uint64_t stored = Take(bytes).value_or(0);
  for (std::size_t column = 0; column < stored && column < columns; ++column) {
    std::uint64_t value = 0;
    for (std::size_t at = 8 * column; at < rows.size(); at += 8 * columns) {
      const std::optional<std::uint64_t> change = Take(bytes);
      if (!change) return false;
      value += (*change >> 1) ^ -(*change & 1);
      std::memcpy(&rows[at], &value, sizeof value);
    }
  }
  return stored != 0 && (stored > columns || bytes.empty());
}

}  // namespace stallprof::profile
