// Finds the member that each sample accessed, and how much of that cache line its loop touches.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/node_hash_map.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <tuple>

#include "binary/data/access_shape.h"
#include "profile/pending_sample.h"
#include "profile/variable_finder.h"

namespace stallprof::profile {

class FieldTable {
 public:
  struct Use {
    PendingSample* pending;
    std::uint64_t block_bytes;  // 0 unless it is in a tracked heap block.
  };

  FieldTable(Catalog& catalog, CodeTable& code, VariableFinder& variables)
      : catalog_(catalog), code_(code), variables_(variables) {}

  // Sets `field` and `line_use` in the placed samples of one bucket, whose blocks were `size`.
  void Assign(std::span<const Use> uses, const BucketSize& size);

 private:
  struct Access {
    std::optional<binary::AccessShape> shape;
    std::optional<binary::TypedPlace> record;  // The struct that its pointer is declared with.
    bool is_typed = false;
  };

  // An offset in one element.
  struct Position {
    const binary::Type* type;  // Null without types.
    std::int64_t element_bytes;
    std::int64_t offset;
  };

  struct Member {
    binary::Field field;
    Id id;
  };

  const Member& MemberAt(Id bucket, const Position& position, int untyped_bytes);
  const Access& AccessOf(const PendingSample& pending);
  std::optional<Position> TypedPosition(const Use& use, std::uint64_t usual_block_bytes);
  std::int64_t UntypedElementBytes(std::span<const std::vector<Use>> by_instruction,
                                   std::uint64_t usual_block_bytes);
  void AssignUntyped(std::span<const Use> uses, std::uint64_t usual_block_bytes);
  void Set(PendingSample& pending, const Position& position);

  Catalog& catalog_;
  CodeTable& code_;
  VariableFinder& variables_;
  absl::node_hash_map<std::uint64_t, Access> accesses_;  // By PendingSample::InstructionKey.
  absl::flat_hash_map<std::tuple<Id, std::string, std::int64_t, std::int64_t>, Id> ids_;
  // By the arguments of MemberAt.
  absl::flat_hash_map<std::tuple<Id, const binary::Type*, std::int64_t, std::int64_t, int>, Member>
      members_;
};

}  // namespace stallprof::profile
