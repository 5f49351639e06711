#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <vector>

namespace stallprof::report {

// Numbers distinct values from 0, in the order in which they come.
template <typename Value>
class Numbering {
 public:
  std::uint32_t Of(const Value& value) {
    const auto [known, is_new] = numbers_.try_emplace(value, values_.size());
    if (is_new) values_.push_back(value);
    return known->second;
  }

  const std::vector<Value>& values() const { return values_; }

 private:
  absl::flat_hash_map<Value, std::uint32_t> numbers_;
  std::vector<Value> values_;
};

}  // namespace stallprof::report
