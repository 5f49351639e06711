// One record of a perf.data file, and the reading of its fields.
#pragma once

#include <absl/status/status.h>
#include <fmt/format.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <string_view>
#include <utility>
#include <vector>

namespace stallprof::collect::perf_data {

// A copy, since records in the file need not be aligned.
class Record {
 public:
  void Assign(std::uint32_t type, std::uint16_t misc, std::string_view body) {
    type_ = type;
    misc_ = misc;
    bytes_ = body.size();
    words_.resize((bytes_ + 7) / 8);
    if (body.empty()) return;
    words_.back() = 0;
    std::memcpy(words_.data(), body.data(), bytes_);
  }

  void Assign(std::uint32_t type, std::uint16_t misc, std::vector<std::uint64_t> body) {
    type_ = type;
    misc_ = misc;
    bytes_ = 8 * body.size();
    words_ = std::move(body);
  }

  std::uint32_t type() const { return type_; }
  std::uint16_t misc() const { return misc_; }
  const std::vector<std::uint64_t>& words() const { return words_; }
  std::string_view bytes() const { return {reinterpret_cast<const char*>(words_.data()), bytes_}; }

 private:
  std::uint32_t type_ = 0;
  std::uint16_t misc_ = 0;
  std::size_t bytes_ = 0;
  std::vector<std::uint64_t> words_;
};

// Takes fields from the front of some bytes. Past their end it gives zeros, and remembers that.
class FieldReader {
 public:
  explicit FieldReader(std::string_view bytes) : rest_(bytes) {}

  std::string_view TakeBytes(std::uint64_t count) {
    short_ |= count > rest_.size();
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  template <typename Plain>
  Plain Take() {
    Plain value{};
    const std::string_view taken = TakeBytes(sizeof value);
    if (taken.size() == sizeof value) std::memcpy(&value, taken.data(), sizeof value);
    return value;
  }

  // Text with its padded length in front, as in the header's features.
  std::string_view TakeString() { return UpToZero(TakeBytes(Take<std::uint32_t>())); }
  // Text that ends a record, but for the sample fields after it.
  std::string_view FinalText() const { return UpToZero(rest_); }

  std::string_view rest() const { return rest_; }
  bool was_short() const { return short_; }

 private:
  static std::string_view UpToZero(std::string_view text) {
    return text.substr(0, text.find('\0'));
  }

  std::string_view rest_;
  bool short_ = false;
};

inline absl::Status OverLimit(std::size_t limit, std::string_view what) {
  return absl::ResourceExhaustedError(
      fmt::format("it has more than {} {}, which is the limit.\nIf it is not damaged, record fewer "
                  "events or processes, or for less time.",
                  limit, what));
}

}  // namespace stallprof::collect::perf_data
