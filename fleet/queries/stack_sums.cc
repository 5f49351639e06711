#include "fleet/queries/stack_sums.h"

#include <absl/container/flat_hash_set.h>

namespace stallprof::fleet {
namespace {

absl::Status KeepFunctions(const std::vector<std::string>& patterns, StackSums& sums) {
  std::vector<std::int64_t> hashes;
  std::vector<std::string> names;
  for (const auto& [hash, function] : sums.functions) {
    hashes.push_back(hash);
    names.push_back(function[0]);
  }
  const absl::StatusOr<std::vector<bool>> marks = MatchNames("function", patterns, names);
  if (!marks.ok()) return marks.status();
  absl::flat_hash_set<std::int64_t> wanted;
  for (std::size_t i = 0; i < hashes.size(); ++i) {
    if ((*marks)[i]) wanted.insert(hashes[i]);
  }
  for (auto& [keys, group] : sums.groups) {
    absl::erase_if(group.by_stack, [&](const auto& entry) {
      return std::ranges::none_of(sums.stacks[entry.first],
                                  [&](std::int64_t f) { return wanted.contains(f); });
    });
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<StackSums> StackSums::Of(const Scope& scope, const std::vector<std::string>& keys) {
  const absl::StatusOr<Rows> rows =
      scope.Sum(keys, {"sumMap(stack_hashes, stack_us)", "sum(samples)", "sum(cpu_us)",
                       "min(first_time)", "max(last_time)"});
  if (!rows.ok()) return rows.status();
  StackSums sums;
  Weights all_stacks;
  for (const Row& row : *rows) {
    const auto values = row.begin() + std::ssize(keys);
    if (NumberOf(values[1]) <= 0) continue;
    const auto [entry, is_new] = sums.groups.try_emplace(Row(row.begin(), values));
    Group& group = entry->second;
    AddWeights(values[0], group.by_stack);
    group.sample_us = std::max(group.sample_us, static_cast<double>(NumberOf(values[2])) /
                                                    static_cast<double>(NumberOf(values[1])));
    if (is_new) group.first_time = NumberOf(values[3]);
    group.last_time = NumberOf(values[4]);
    all_stacks.insert(group.by_stack.begin(), group.by_stack.end());
  }
  auto stacks = scope.Stacks(all_stacks);
  if (!stacks.ok()) return stacks.status();
  sums.stacks = *std::move(stacks);
  Weights all_functions;
  for (const auto& [hash, weight] : all_stacks) {
    for (const std::int64_t function : sums.stacks.try_emplace(hash, 1, 0).first->second)
      all_functions[function];
  }
  auto functions = scope.Functions(all_functions);
  if (!functions.ok()) return functions.status();
  sums.functions = *std::move(functions);
  for (const auto& [hash, weight] : all_functions)
    sums.functions.try_emplace(hash, UnknownFunction());
  if (scope.functions().empty()) return sums;
  if (absl::Status kept = KeepFunctions(scope.functions(), sums); !kept.ok()) return kept;
  return sums;
}

}  // namespace stallprof::fleet
