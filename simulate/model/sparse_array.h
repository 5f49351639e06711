// An array over all 64-bit indices, whose parts are made when they are first used.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <array>
#include <cstdint>
#include <memory>

namespace stallprof::simulate {

template <typename Element, int kPartBits>
class SparseArray {
 public:
  static constexpr std::uint64_t kPartSize = std::uint64_t{1} << kPartBits;

  Element& operator[](std::uint64_t index) {
    const std::uint64_t number = index >> kPartBits;
    Recent& recent = recent_[number % recent_.size()];
    if (recent.number != number) [[unlikely]] {
      recent = {number, Make(number)};
    }
    return recent.elements[index % kPartSize];
  }

  bool HasPartOf(std::uint64_t index) const { return parts_.contains(index >> kPartBits); }

 private:
  struct Recent {
    std::uint64_t number = ~std::uint64_t{0};
    Element* elements = nullptr;
  };

  [[gnu::noinline]] Element* Make(std::uint64_t number) {
    auto& part = parts_[number];
    if (part == nullptr) part = std::make_unique<std::array<Element, kPartSize>>();
    return part->data();
  }

  std::array<Recent, 256> recent_;
  absl::flat_hash_map<std::uint64_t, std::unique_ptr<std::array<Element, kPartSize>>> parts_;
};

}  // namespace stallprof::simulate
