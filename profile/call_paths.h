// One image's call paths as a tree of addresses, so that the catalog is asked once for each.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <span>
#include <vector>

#include "profile/module_table.h"

namespace stallprof::profile {

class CodeTable;

class CallPaths {
 public:
  // Returns the leaf's node. `frames` are outermost first.
  Id Add(std::span<const CodeAddress> frames, bool complete, bool in_kernel);

  // Puts all that was added since the last call in the catalog. The two below need that.
  void Name(CodeTable& code);
  Id PathOf(Id node) const { return nodes_[node].path; }
  bool IsInAllocator(Id node) const { return nodes_[node].is_in_allocator; }

 private:
  struct Node {
    Id parent;
    CodeAddress at;
    std::int64_t new_samples = 0;
    Id path = kNoId;
    bool is_in_allocator = false;
  };

  std::vector<Node> nodes_;  // Each after its parent.
  std::size_t named_ = 0;
  absl::flat_hash_map<std::pair<Id, CodeAddress>, Id> children_;
  std::vector<Id> last_;  // The nodes of the last path, most of which the next one shares.
};

}  // namespace stallprof::profile
