// The layout of the program's types, read from DWARF as far as it is asked for.
#pragma once

#include <absl/container/node_hash_map.h>
#include <elfutils/libdw.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "binary/data/unit_index.h"

namespace stallprof::binary {

class TypeTable;

// Without typedefs and qualifiers. Types of damaged files may hold themselves.
class Type {
 public:
  enum class Kind : std::uint8_t { kUnknown, kScalar, kPointer, kRecord, kArray };
  // Walks through nested types stop here.
  static constexpr int kDeepest = 32;

  struct Member {
    std::string name;  // Empty for a base class and an anonymous struct or union.
    std::int64_t offset;
    std::int64_t bytes;  // 0 for a flexible array.
    const Type* type;
  };

  Kind kind = Kind::kUnknown;
  std::string name;
  std::int64_t bytes = 0;      // 0 if it is not known, or not fixed.
  bool is_library = false;     // A record whose members mean nothing to the user.
  bool is_reference = false;   // A pointer that the source does not show as one.
  bool is_descriptor = false;  // Of a Fortran array: a pointer, and then its bounds.

  // Of a pointer or an array.
  const Type& target() const;
  std::span<const Member> members() const;
  // What an array, of any rank, is made of; otherwise the type itself.
  const Type& Element() const;
  // Of an array, from the one whose elements lie side by side; 0 for one that is not fixed.
  std::vector<std::int64_t> Extents() const;
  // Those that overlap there, in a union or as bit fields. Past its end, only a flexible array.
  std::vector<const Member*> MembersAt(std::int64_t offset) const;
  bool EndsInFlexibleArray() const;
  bool IsPolymorphic(int depth = 0) const;
  // Types of different units and files are the same if they look the same.
  bool IsLike(const Type& other) const { return bytes == other.bytes && name == other.name; }

 private:
  friend TypeTable;

  TypeTable* table_ = nullptr;
  Dwarf_Die entry_{};
  mutable const Type* target_ = nullptr;
  mutable std::optional<std::vector<Member>> members_;
};

class TypeTable {
 public:
  explicit TypeTable(UnitIndex& index) : index_(index) {}

  // Of a variable or a member, or what a pointer or an array type leads to.
  const Type& TypeOf(Dwarf_Die entry);

 private:
  std::optional<Dwarf_Die> Definition(Dwarf_Die entry, std::string& name);
  void Describe(Dwarf_Die entry, Type& type);

  UnitIndex& index_;
  absl::node_hash_map<const void*, Type> types_;
};

// The innermost member at an offset in a record, such as `cells[].mass`.
struct Field {
  std::string name;     // Empty in padding.
  std::int64_t offset;  // Inside an array, that of its first element.
  std::int64_t bytes;
  std::int64_t period;  // The size of the innermost struct that repeats around it.
  bool is_in_array = false;
};

Field FieldAt(const Type& record, std::int64_t offset);

// Where `whole` holds a `part`, by value: no more than two of the places.
std::vector<std::int64_t> PlacesOf(const Type& part, const Type& whole);

}  // namespace stallprof::binary
