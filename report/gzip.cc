#include "report/gzip.h"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <array>
#include <new>

namespace stallprof::report {

std::string Gzip(std::string_view bytes) {
  constexpr int kWithGzipHeader = 16;
  constexpr std::size_t kPieceBytes = 1 << 16;
  z_stream stream{};
  if (deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, MAX_WBITS + kWithGzipHeader,
                   MAX_MEM_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK) {
    throw std::bad_alloc();
  }
  std::string packed;
  std::array<char, kPieceBytes> piece{};
  for (int result = Z_OK; result == Z_OK;) {
    stream.next_in = reinterpret_cast<const Bytef*>(bytes.data());
    const auto offered = static_cast<uInt>(std::min(bytes.size(), kPieceBytes));
    stream.avail_in = offered;
    stream.next_out = reinterpret_cast<Bytef*>(piece.data());
    stream.avail_out = piece.size();
    result = deflate(&stream, offered == bytes.size() ? Z_FINISH : Z_NO_FLUSH);
    bytes.remove_prefix(offered - stream.avail_in);
    packed.append(piece.data(), piece.size() - stream.avail_out);
  }
  deflateEnd(&stream);
  return packed;
}

}  // namespace stallprof::report
