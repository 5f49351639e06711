#include "fleet/store/sqlite_functions.h"

#include <absl/container/flat_hash_map.h>
#include <sqlite3.h>

#include <algorithm>
#include <charconv>
#include <memory>

#include "fleet/tables.h"

namespace stallprof::fleet {
namespace {

using Sums = absl::flat_hash_map<std::int64_t, std::int64_t>;

std::string_view TextOf(sqlite3_value* value) {
  const auto* bytes = static_cast<const char*>(sqlite3_value_blob(value));
  return {bytes == nullptr ? "" : bytes, static_cast<std::size_t>(sqlite3_value_bytes(value))};
}

void Return(sqlite3_context* context, const std::string& text) {
  sqlite3_result_text64(context, text.data(), text.size(), SQLITE_TRANSIENT, SQLITE_UTF8);
}

Sums& SumsOf(sqlite3_context* context) {
  Sums*& sums = *static_cast<Sums**>(sqlite3_aggregate_context(context, sizeof(void*)));
  return sums == nullptr ? *(sums = new Sums) : *sums;
}

// The keys in order, and their sums.
std::array<std::vector<std::int64_t>, 2> TakeSums(sqlite3_context* context) {
  const std::unique_ptr<Sums> sums(&SumsOf(context));
  std::array<std::vector<std::int64_t>, 2> arrays;
  for (const auto& [key, sum] : *sums) arrays[0].push_back(key);
  std::ranges::sort(arrays[0]);
  for (const std::int64_t key : arrays[0]) arrays[1].push_back(sums->at(key));
  return arrays;
}

void AddToMap(sqlite3_context* context, int /*count*/, sqlite3_value** values) {
  const auto keys = ArraysIn(TextOf(values[0]));
  const auto weights = ArraysIn(TextOf(values[1]));
  if (keys.size() != 1 || weights.size() != 1 || keys[0].size() != weights[0].size()) {
    return sqlite3_result_error(context, "a row's arrays are damaged", -1);
  }
  Sums& sums = SumsOf(context);
  for (std::size_t i = 0; i < keys[0].size(); ++i) sums[keys[0][i]] += weights[0][i];
}

void FinishMap(sqlite3_context* context) {
  const auto [keys, sums] = TakeSums(context);
  Return(context, "(" + ArrayText(keys) + "," + ArrayText(sums) + ")");
}

void AddToArray(sqlite3_context* context, int /*count*/, sqlite3_value** values) {
  SumsOf(context)[sqlite3_value_int64(values[0])];
}

void FinishArray(sqlite3_context* context) { Return(context, ArrayText(TakeSums(context)[0])); }

void TupleElement(sqlite3_context* context, int /*count*/, sqlite3_value** values) {
  const auto arrays = ArraysIn(TextOf(values[0]));
  const std::size_t index = sqlite3_value_int64(values[1]) - 1;
  if (index < arrays.size()) Return(context, ArrayText(arrays[index]));
}

void Unhex(sqlite3_context* context, int /*count*/, sqlite3_value** values) {
  std::string text;
  for (std::string_view digits = TextOf(values[0]); digits.size() >= 2; digits.remove_prefix(2)) {
    unsigned char byte = 0;
    std::from_chars(digits.data(), digits.data() + 2, byte, 16);
    text += static_cast<char>(byte);
  }
  Return(context, text);
}

}  // namespace

void AddClickHouseFunctions(sqlite3* database) {
  constexpr int kFlags = SQLITE_UTF8 | SQLITE_DETERMINISTIC;
  sqlite3_create_function(database, "sumMap", 2, kFlags, nullptr, nullptr, AddToMap, FinishMap);
  sqlite3_create_function(database, "groupArray", 1, kFlags, nullptr, nullptr, AddToArray,
                          FinishArray);
  sqlite3_create_function(database, "tupleElement", 2, kFlags, nullptr, TupleElement, nullptr,
                          nullptr);
  sqlite3_create_function(database, "unhex", 1, kFlags, nullptr, Unhex, nullptr, nullptr);
}

}  // namespace stallprof::fleet
