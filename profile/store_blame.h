// Gives the stalls of a full store buffer to the store that filled it.
//
// A store that misses retires and waits in the buffer. The thread stops only when some later store
// finds no room, and the sample lands there, on whatever that one writes. So in a loop where one
// store reaches a new cache line in every turn and is seen to miss, the samples on its other
// stores, which should not miss, are moved to it.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <span>

#include "profile/module_table.h"
#include "profile/pending_sample.h"

namespace stallprof::profile {

class StoreBlame {
 public:
  explicit StoreBlame(CodeCache& code) : code_(code) {}

  // For each sample, once it has its node and its access. `frames` are outermost first.
  void Observe(std::span<const CodeAddress> frames, const PendingSample& pending);

  // `batch` is placed and filtered, and in order of time.
  void Move(std::span<PendingSample> batch) const;

 private:
  enum class Reach {
    kFar,      // A new line in every turn.
    kNear,     // It streams or stays.
    kUnknown,  // It may miss by itself.
  };

  struct Store {
    const binary::ControlFlow::Loop* loop = nullptr;
    Reach reach = Reach::kUnknown;
  };

  CodeCache& code_;
  absl::flat_hash_map<Id, Store> stores_;  // By node.
};

}  // namespace stallprof::profile
