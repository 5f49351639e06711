#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace stallprof::events {

// Up to three of `names` that `typed` may be a misspelling or a part of, the likeliest first.
std::vector<std::string> NearestNames(std::string_view typed,
                                      const std::vector<std::string>& names);

}  // namespace stallprof::events
