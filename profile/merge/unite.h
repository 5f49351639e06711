#pragma once

#include <absl/container/flat_hash_map.h>

#include <string>
#include <type_traits>
#include <vector>

#include "profile/table_schema.h"

namespace stallprof::profile {

// Appends to `merged` the rows whose key it lacks, and gives each row's id there. `convert(row,
// ids)` returns the row with the merged catalog's ids in it, given those of the rows before it.
template <typename Row, typename Convert, typename KeyOf>
std::vector<Id> Unite(std::vector<Row>& merged, const std::vector<Row>& rows, Convert convert,
                      KeyOf key_of) {
  absl::flat_hash_map<std::invoke_result_t<KeyOf, const Row&>, Id> known;
  for (Id id = 0; id < merged.size(); ++id) known.try_emplace(key_of(merged[id]), id);
  std::vector<Id> ids;
  for (const Row& row : rows) {
    const Row converted = convert(row, ids);
    const auto [entry, is_new] = known.try_emplace(key_of(converted), merged.size());
    if (is_new) merged.push_back(converted);
    ids.push_back(entry->second);
  }
  return ids;
}

inline std::vector<Id> Unite(std::vector<std::string>& merged,
                             const std::vector<std::string>& texts) {
  const auto same = [](const std::string& text, const auto&... /*ids*/) { return text; };
  return Unite(merged, texts, same, same);
}

}  // namespace stallprof::profile
