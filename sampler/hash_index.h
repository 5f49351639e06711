// Finds the entries of an array by 64-bit keys. It starts small and doubles, so that a thread with
// few entries touches few pages. Valid when all zero.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

namespace stallprof::sampler {

constexpr std::uint64_t Mix(std::uint64_t a, std::uint64_t b) {
  const std::uint64_t product = (a ^ (a >> 29) ^ b) * 0x9e3779b97f4a7c15;
  return product ^ (product >> 32);
}

// An Entry has `std::uint64_t hash` and `Entry* next`.
template <typename Entry, std::size_t kCapacity>
class HashIndex {
 public:
  std::size_t size() const { return size_; }
  Entry* begin() { return entries_.data(); }
  Entry* end() { return entries_.data() + size_; }

  Entry* Find(std::uint64_t hash) const {
    Entry* entry = heads_[hash & mask_];
    while (entry != nullptr && entry->hash != hash) entry = entry->next;
    return entry;
  }

  // Only while there is room.
  Entry& Add(const Entry& entry) {
    Entry& added = entries_[size_++] = entry;
    if (size_ <= mask_ + 1) return Chain(added);
    mask_ = 2 * mask_ + 1;
    std::fill_n(heads_.begin(), mask_ + 1, nullptr);
    for (Entry& each : *this) Chain(each);
    return added;
  }

  void Clear() {
    size_ = mask_ = 0;
    heads_[0] = nullptr;
  }

 private:
  static_assert((kCapacity & (kCapacity - 1)) == 0);

  Entry& Chain(Entry& entry) {
    entry.next = heads_[entry.hash & mask_];
    return *(heads_[entry.hash & mask_] = &entry);
  }

  std::size_t size_;
  std::size_t mask_;
  std::array<Entry*, kCapacity> heads_;
  std::array<Entry, kCapacity> entries_;
};

}  // namespace stallprof::sampler
