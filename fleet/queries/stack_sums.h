// The CPU time of each stack in each group of a scope, with the stacks and their names.
#pragma once

#include <map>

#include "fleet/queries/scope.h"

namespace stallprof::fleet {

struct StackSums {
  struct Group {
    Weights by_stack;      // Those that pass --function.
    double sample_us = 0;  // What a sample weighs on average.
    std::int64_t first_time = 0;
    std::int64_t last_time = 0;
  };

  std::map<Row, Group> groups;  // By the values of the keys.
  absl::flat_hash_map<std::int64_t, std::vector<std::int64_t>> stacks;
  absl::flat_hash_map<std::int64_t, Row> functions;

  static absl::StatusOr<StackSums> Of(const Scope& scope, const std::vector<std::string>& keys);
};

// The name and module of a hash that the store has no name for.
inline Row UnknownFunction() { return {"<unknown code>", ""}; }

}  // namespace stallprof::fleet
