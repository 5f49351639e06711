// The strides that are set at run time, as samples inside their loops saw them.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/inlined_vector.h>

#include <cstdint>
#include <map>
#include <vector>

#include "binary/code/loop_body.h"

namespace stallprof::profile {

class StrideTable {
 public:
  // Learns from a thread that is in the loop. Returns the instruction's own stride, or 0 if that is
  // unknown.
  std::int64_t Observe(const binary::LoopBody& body, std::size_t instruction,
                       const binary::MachineState& state);
  void Add(const StrideTable& other);

  // With the stride that most samples saw, if there is one.
  binary::LoopAccess UsualAccess(const binary::LoopBody& body, std::size_t index);

 private:
  using Values = absl::InlinedVector<std::uint64_t, 4>;  // Of a loop's stride registers.

  struct Seen {
    std::vector<binary::LoopAccess> accesses;
    std::int64_t samples = 0;
  };

  // Empties `values` past the limit, where new strides are counted together as unknown ones.
  Seen& SeenWith(const binary::LoopBody& body, Values& values);

  absl::flat_hash_map<const binary::LoopBody*, std::map<Values, Seen>> seen_;
};

}  // namespace stallprof::profile
