#pragma once

#include <cstdint>
#include <string>

#include "profile/merge/catalog_union.h"
#include "profile/profile.h"

namespace stallprof::profile {

// One of the runs that are merged.
struct MergedPart {
  std::string name;
  Profile profile;
  IdMaps maps;

  const Catalog& catalog() const { return profile.catalog(); }
};

// To the nearest whole number.
inline void Divide(std::int64_t& sum, std::int64_t count) { sum = (sum + count / 2) / count; }

}  // namespace stallprof::profile
