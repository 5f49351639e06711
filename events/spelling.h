#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace stallprof::events {

// Up to three of `names` that `typed` may be a misspelling or a part of, the likeliest first.
std::vector<std::string> NearestNames(std::string_view typed,
                                      const std::vector<std::string>& names);

// A sentence that lists those, or else `advice`.
std::string NearestOr(std::string_view name, const std::vector<std::string>& known,
                      std::string_view advice);

// Marks the names that `pattern` matches in the strictest way that finds any: whole, ignoring case,
// as a glob, or if allowed as a part. False if none does.
bool MarkMatches(const std::string& pattern, const std::vector<std::string>& names,
                 bool allow_parts, std::vector<bool>& marks);

}  // namespace stallprof::events
