#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace stallprof::unwind {

// The general registers of one frame, by DWARF number. Those that are not known must not be used.
template <std::size_t kCount>
struct RegisterFile {
  std::uint64_t pc;
  std::uint64_t known;
  std::array<std::uint64_t, kCount> values;

  bool Has(std::uint64_t number) const { return number < kCount && ((known >> number) & 1) != 0; }
  void Set(std::size_t number, std::uint64_t value) {
    values[number] = value;
    known |= std::uint64_t{1} << number;
  }
  void Forget(std::size_t number) { known &= ~(std::uint64_t{1} << number); }
};

}  // namespace stallprof::unwind
