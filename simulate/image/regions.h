// The regions that one thread has been in.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <string>
#include <vector>

#include "simulate/board.h"

namespace stallprof::simulate {

class Regions {
 public:
  struct Region {
    recording::RegionRecord record{};
    std::string name;
    NameSet names = 0;  // Its own, and those of the regions around it.
  };

  // `last_id` is the image's.
  void Begin(const std::string& name, const Names& names, std::uint32_t& last_id);
  void End(const std::string& name);

  const Region& current() const { return regions_[open_.back()]; }  // Its id is 0 outside all.
  std::vector<Region>& all() { return regions_; }
  bool is_over_limit() const { return is_over_limit_; }

 private:
  std::vector<Region> regions_{1};
  absl::flat_hash_map<std::pair<std::uint32_t, std::string>, std::size_t> children_;
  std::vector<std::size_t> open_{0};
  std::size_t ignored_ = 0;  // Open, but past the limits.
  bool is_over_limit_ = false;
};

}  // namespace stallprof::simulate
