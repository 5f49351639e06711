#include "collect/perf_data/unpacker.h"

#include <linux/perf_event.h>
#include <zstd.h>

#include <cstring>

namespace stallprof::collect::perf_data {
namespace {

constexpr std::size_t kUnpackedBytes = std::size_t{256} * 1024;

// Keeps the work in proportion to the file. A sample that is 64 KiB of zeros but for its time and
// registers packs to more than eight bytes.
constexpr std::uint64_t kMaxRatio = 8192;
constexpr std::uint64_t kFreeBytes = std::uint64_t{16} << 20;

}  // namespace

Unpacker::Unpacker()
    : context_(ZSTD_createDCtx(), ZSTD_freeDCtx),
      buffer_(kUnpackedBytes),
      allowance_bytes_(kFreeBytes) {}

void Unpacker::Feed(std::string_view packed) {
  packed_ = packed;
  packed_used_ = 0;
  drained_ = false;
  allowance_bytes_ += kMaxRatio * packed.size();
}

bool Unpacker::UnpackMore() {
  if (drained_) return false;
  const std::size_t held = unread_.size();
  if (held > 0) std::memmove(buffer_.data(), unread_.data(), held);
  ZSTD_inBuffer in{packed_.data(), packed_.size(), packed_used_};
  ZSTD_outBuffer out{buffer_.data(), buffer_.size(), held};
  damaged_ = ZSTD_isError(ZSTD_decompressStream(context_.get(), &out, &in)) != 0 ||
             out.pos - held > allowance_bytes_;
  allowance_bytes_ -= out.pos - held;
  packed_used_ = in.pos;
  drained_ = in.pos == in.size && out.pos < out.size;
  unread_ = {buffer_.data(), out.pos};
  return true;
}

bool Unpacker::Next(Record& record) {
  while (!damaged_) {
    FieldReader fields(unread_);
    const auto header = fields.Take<perf_event_header>();
    if (fields.was_short() || header.size > unread_.size()) {
      if (!UnpackMore()) return false;
    } else if (header.size < sizeof header) {
      damaged_ = true;
    } else {
      record.Assign(header.type, header.misc, fields.TakeBytes(header.size - sizeof header));
      unread_ = fields.rest();
      return true;
    }
  }
  return false;
}

}  // namespace stallprof::collect::perf_data
