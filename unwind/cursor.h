// Reads DWARF's encodings from memory that may be damaged.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

namespace stallprof::unwind {

struct ByteRange {
  const std::uint8_t* begin = nullptr;
  const std::uint8_t* end = nullptr;
};

// A read past the end gives 0 and leaves the cursor failed, so callers check once, afterwards.
class Cursor {
 public:
  explicit Cursor(ByteRange range) : range_(range), at_(range.begin) {}

  bool ok() const { return ok_; }
  bool done() const { return !ok_ || at_ >= range_.end; }
  std::uintptr_t address() const { return reinterpret_cast<std::uintptr_t>(at_); }
  ByteRange rest() const { return {at_, range_.end}; }
  void Fail() { ok_ = false; }

  void Seek(std::uintptr_t address) {
    const std::uintptr_t offset = address - reinterpret_cast<std::uintptr_t>(range_.begin);
    if (offset > static_cast<std::size_t>(range_.end - range_.begin)) return Fail();
    at_ = range_.begin + offset;
  }

  ByteRange Bytes(std::uint64_t count) {
    if (!ok_ || count > static_cast<std::size_t>(range_.end - at_)) {
      Fail();
      return {};
    }
    at_ += count;
    return {at_ - count, at_};
  }

  template <typename Plain>
  Plain Fixed() {
    Plain value{};
    const ByteRange bytes = Bytes(sizeof value);
    if (ok_) std::memcpy(&value, bytes.begin, sizeof value);
    return value;
  }

  std::uint8_t Byte() { return Fixed<std::uint8_t>(); }
  std::uint64_t Unsigned() { return Leb128(false); }
  std::int64_t Signed() { return static_cast<std::int64_t>(Leb128(true)); }

  // A pointer in a DW_EH_PE encoding. An indirect one is given as the address of its slot.
  std::uint64_t Encoded(std::uint8_t encoding) {
    constexpr std::uint8_t kRelativeToPc = 0x10;
    const std::uint64_t base = (encoding & 0x70) == kRelativeToPc ? address() : 0;
    if ((encoding & 0x70) > kRelativeToPc) Fail();
    switch (encoding & 0x0f) {
      case 0x0:
      case 0x4:
      case 0xc:
        return base + Fixed<std::uint64_t>();
      case 0x1:
        return base + Unsigned();
      case 0x2:
        return base + Fixed<std::uint16_t>();
      case 0x3:
        return base + Fixed<std::uint32_t>();
      case 0x9:
        return base + Signed();
      case 0xa:
        return base + Fixed<std::int16_t>();
      case 0xb:
        return base + Fixed<std::int32_t>();
      default:
        Fail();
        return 0;
    }
  }

 private:
  std::uint64_t Leb128(bool is_signed) {
    std::uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
      const std::uint8_t byte = Byte();
      value |= std::uint64_t{byte & 0x7fU} << shift;
      if ((byte & 0x80) != 0) continue;
      if (is_signed && (byte & 0x40) != 0 && shift < 57) value |= ~std::uint64_t{0} << (shift + 7);
      return value;
    }
    Fail();
    return 0;
  }

  ByteRange range_;
  const std::uint8_t* at_;
  bool ok_ = true;
};

}  // namespace stallprof::unwind
