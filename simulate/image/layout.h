// Where each byte of a block would lie if its structure were laid out another way.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <string>
#include <vector>

#include "binary/data/types.h"
#include "simulate/rules/what_if_rule.h"

namespace stallprof::simulate {

// The type of a bucket's variable, or of what its pointer points to.
struct Shape {
  struct Field {
    std::vector<std::string> names;  // Several where they overlap.
    std::uint64_t offset;
    std::uint64_t bytes;
    std::uint64_t alignment;
  };

  std::uint64_t element_bytes = 0;     // 0 if there are no types.
  std::vector<std::uint64_t> extents;  // Of an array, from the one whose elements are neighbours.
  std::vector<Field> fields;           // Of an element that is a struct.
  std::string element_name;

  static Shape Of(const binary::Type* type);
};

class Layout {
 public:
  // From an offset in the old block, `bytes` of them follow each other from `offset` in the new.
  struct Run {
    std::uint64_t offset;
    std::uint64_t bytes;
    bool is_padding = false;  // They are gone.
  };

  // `first_bytes` is the size of the bucket's first block. An error is a cause and a remedy.
  static absl::StatusOr<Layout> Make(const LayoutChange& change, const Shape& shape,
                                     std::uint64_t first_bytes, const Names& names);

  LayoutChange::Kind kind() const { return kind_; }
  std::uint64_t element_bytes() const { return element_bytes_; }
  const std::string& summary() const { return summary_; }  // What was taken from the types.

  // Both are for a block of `bytes`.
  std::uint64_t NewBytes(std::uint64_t bytes) const;
  Run Find(std::uint64_t offset, std::uint64_t bytes) const;

 private:
  struct Piece {
    std::uint64_t offset;
    std::uint64_t bytes;
    std::size_t group;
    std::uint64_t new_offset;
  };
  // A struct of the new layout. The elements of each group form an array of their own.
  struct Group {
    std::uint64_t bytes = 0;
    std::uint64_t bytes_before = 0;
  };

  absl::Status PlanRows(const LayoutChange& change, const Shape& shape, std::uint64_t first_bytes);
  absl::Status PlanFields(const LayoutChange& change, const Shape& shape, const Names& names);
  void AddGroup(const std::vector<const Shape::Field*>& fields);
  std::uint64_t StartOf(std::size_t group, std::uint64_t bytes) const;
  Run FindTransposed(std::uint64_t offset, std::uint64_t bytes) const;
  Run FindField(std::uint64_t offset, std::uint64_t bytes) const;

  LayoutChange::Kind kind_{};
  std::uint64_t element_bytes_ = 0;
  std::uint64_t padding_ = 0;
  std::uint64_t row_bytes_ = 0;         // 0 if the padding goes before the block.
  std::vector<std::uint64_t> extents_;  // All but the outermost, which the block's size gives.
  std::vector<Piece> pieces_;           // By offset.
  std::vector<Group> groups_;
  std::string summary_;
};

}  // namespace stallprof::simulate
