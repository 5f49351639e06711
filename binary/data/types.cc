#include "binary/data/types.h"

#include <dwarf.h>

#include <algorithm>

#include "binary/dwarf_entry.h"

namespace stallprof::binary {
namespace {

using Kind = Type::Kind;

constexpr std::int64_t kPointerBytes = 8;
constexpr Dwarf_Word kLargestType = Dwarf_Word{1} << 38;

std::optional<std::int64_t> SizeIn(Dwarf_Die* entry, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Word value = 0;
  if (dwarf_formudata(dwarf_attr(entry, name, &attribute), &value) != 0 || value > kLargestType) {
    return std::nullopt;
  }
  return value;
}

bool IsAlias(int tag) {
  return tag == DW_TAG_typedef || tag == DW_TAG_const_type || tag == DW_TAG_volatile_type ||
         tag == DW_TAG_restrict_type || tag == DW_TAG_atomic_type;
}

// Nothing for a static member, or a virtual base, whose place is computed at run time.
std::optional<Type::Member> ReadMember(Dwarf_Die& entry, TypeTable& table) {
  const int tag = dwarf_tag(&entry);
  if ((tag != DW_TAG_member && tag != DW_TAG_inheritance) || Has(&entry, DW_AT_declaration)) {
    return std::nullopt;
  }
  const std::optional<std::int64_t> offset = SizeIn(&entry, DW_AT_data_member_location);
  if (!offset && Has(&entry, DW_AT_data_member_location)) return std::nullopt;
  const char* name = StringOf(&entry, DW_AT_name);
  const Type& type = table.TypeOf(entry);
  Type::Member member{name == nullptr ? "" : name, offset.value_or(0), type.bytes, &type};
  if (const std::optional<std::int64_t> bit = SizeIn(&entry, DW_AT_data_bit_offset)) {
    member.offset = *bit / 8;
    member.bytes = (*bit % 8 + SizeIn(&entry, DW_AT_bit_size).value_or(1) + 7) / 8;
  }
  return member;
}

// An empty base class shares its place with the first member.
bool IsHollow(const Type& type, int& budget) {
  return type.kind == Kind::kRecord && type.bytes == 1 && --budget > 0 &&
         std::ranges::all_of(type.members(), [&budget](const Type::Member& member) {
           return IsHollow(*member.type, budget);
         });
}

void AddPlaces(const Type& part, const Type& whole, std::int64_t offset, int depth, int& budget,
               std::vector<std::int64_t>& places) {
  if (places.size() >= 2 || --budget < 0 || depth > Type::kDeepest || whole.bytes < part.bytes) {
    return;
  }
  if (whole.IsLike(part)) return places.push_back(offset);
  if (whole.kind == Kind::kArray) {
    return AddPlaces(part, whole.Element(), offset, depth + 1, budget, places);
  }
  for (const Type::Member& member : whole.members()) {
    AddPlaces(part, *member.type, offset + member.offset, depth + 1, budget, places);
  }
}

void Append(std::string& path, const std::string& name) {
  path += path.empty() || name.empty() ? name : "." + name;
}

}  // namespace

const Type& Type::target() const {
  if (target_ == nullptr) target_ = table_ == nullptr ? this : &table_->TypeOf(entry_);
  return *target_;
}

std::span<const Type::Member> Type::members() const {
  if (members_) return *members_;
  std::vector<Member> all;
  if (kind == Kind::kRecord) {
    ForEachChild(entry_, [&](Dwarf_Die& child) {
      if (std::optional<Member> member = ReadMember(child, *table_)) all.push_back(*member);
    });
  }
  std::ranges::stable_sort(all, {}, &Member::offset);
  for (std::size_t i = 0; i < all.size(); ++i) {
    if (all[i].bytes != 0 || all[i].type->kind == Kind::kArray) continue;
    all[i].bytes = (i + 1 < all.size() ? all[i + 1].offset : bytes) - all[i].offset;
  }
  return members_.emplace(std::move(all));
}

const Type& Type::Element() const {
  const Type* type = this;
  for (int depth = 0; depth < kDeepest && type->kind == Kind::kArray; ++depth) {
    type = &type->target();
  }
  return *type;
}

std::vector<std::int64_t> Type::Extents() const {
  std::vector<std::int64_t> extents;  // From the outermost, for now.
  const Type* type = this;
  for (int depth = 0; depth < kDeepest && type->kind == Kind::kArray; ++depth) {
    Dwarf_Die entry = type->entry_;
    const bool is_fortran = IsInFortran(&entry);
    const auto first = std::ssize(extents);
    ForEachChild(entry, [&](Dwarf_Die& range) {
      const auto bound = [&range](unsigned which, Dwarf_Sword otherwise) {
        Dwarf_Attribute attribute;
        Dwarf_Sword value = otherwise;
        const bool is_signed =
            dwarf_whatform(dwarf_attr(&range, which, &attribute)) == DW_FORM_sdata;
        if (is_signed) dwarf_formsdata(&attribute, &value);
        return is_signed ? value : SizeIn(&range, which).value_or(otherwise);
      };
      const Dwarf_Sword low = bound(DW_AT_lower_bound, is_fortran ? 1 : 0);
      const Dwarf_Sword count = bound(DW_AT_count, bound(DW_AT_upper_bound, low - 1) - low + 1);
      extents.insert(is_fortran ? extents.begin() + first : extents.end(),
                     std::max<Dwarf_Sword>(count, 0));
    });
    type = &type->target();
  }
  std::ranges::reverse(extents);
  return extents;
}

// Older C code declares one with a single element.
bool Type::EndsInFlexibleArray() const {
  if (members().empty()) return false;
  const Type& last = *members().back().type;
  return last.kind == Kind::kArray && last.bytes <= last.Element().bytes && !is_library;
}

std::vector<const Type::Member*> Type::MembersAt(std::int64_t offset) const {
  std::vector<const Member*> found;
  for (const Member& member : members()) {
    if (member.offset > offset) break;
    int budget = kDeepest;
    const bool is_open = &member == &members().back() && EndsInFlexibleArray();
    if ((offset - member.offset < member.bytes || is_open) && !IsHollow(*member.type, budget)) {
      found.push_back(&member);
    }
  }
  // Members may lie in the padding at the end of a base class.
  if (found.size() > 1 && found[0]->name.empty() && found[0]->offset < found.back()->offset) {
    found.erase(found.begin());
  }
  return found;
}

bool Type::IsPolymorphic(int depth) const {
  if (members().empty() || depth > kDeepest) return false;
  const Member& first = members().front();
  return first.name.starts_with("_vptr") ||
         (first.name.empty() && first.type->IsPolymorphic(depth + 1));
}

// `name` gets that of the last typedef, for a struct that has none.
std::optional<Dwarf_Die> TypeTable::Definition(Dwarf_Die entry, std::string& name) {
  for (int depth = 0; depth < Type::kDeepest; ++depth) {
    if (const char* own = dwarf_diename(&entry)) name = own;
    const bool is_alias = IsAlias(dwarf_tag(&entry));
    if (!is_alias && dwarf_hasattr(&entry, DW_AT_signature) == 0) {
      if (dwarf_hasattr(&entry, DW_AT_declaration) == 0) return entry;
      return index_.DefinitionOf(entry).value_or(entry);
    }
    const std::optional<Dwarf_Die> next = EntryOf(&entry, is_alias ? DW_AT_type : DW_AT_signature);
    if (!next) break;
    entry = *next;
  }
  return std::nullopt;
}

void TypeTable::Describe(Dwarf_Die entry, Type& type) {
  type.table_ = this;
  type.entry_ = entry;
  type.bytes = SizeIn(&entry, DW_AT_byte_size).value_or(0);
  switch (const int tag = dwarf_tag(&entry)) {
    case DW_TAG_pointer_type:
    case DW_TAG_reference_type:
    case DW_TAG_rvalue_reference_type:
      type.kind = Kind::kPointer;
      type.bytes = kPointerBytes;
      type.is_reference = tag != DW_TAG_pointer_type;
      break;
    case DW_TAG_structure_type:
    case DW_TAG_class_type:
    case DW_TAG_union_type:
      type.kind = Kind::kRecord;
      type.is_library = dwarf_hasattr(&entry, DW_AT_declaration) == 1 || IsInSystemHeader(&entry);
      break;
    case DW_TAG_array_type: {
      type.is_descriptor = Has(&entry, DW_AT_data_location);
      type.kind = type.is_descriptor ? Kind::kPointer : Kind::kArray;
      Dwarf_Word bytes = 0;
      const bool is_fixed = !type.is_descriptor && dwarf_aggregate_size(&entry, &bytes) == 0;
      type.bytes = is_fixed && bytes <= kLargestType ? static_cast<std::int64_t>(bytes) : 0;
      break;
    }
    default:
      type.kind = Kind::kScalar;
  }
}

const Type& TypeTable::TypeOf(Dwarf_Die entry) {
  const std::optional<Dwarf_Die> named = EntryOf(&entry, DW_AT_type);
  const auto [known, is_new] = types_.try_emplace(named ? named->addr : nullptr);
  Type& type = known->second;
  if (is_new && named) {
    if (const std::optional<Dwarf_Die> own = Definition(*named, type.name)) Describe(*own, type);
  }
  return type;
}

Field FieldAt(const Type& record, std::int64_t offset) {
  Field field{"", 0, record.bytes, record.bytes};
  const Type* type = &record;
  bool is_users = false;
  for (int depth = 0; depth < Type::kDeepest; ++depth) {
    if (type->kind == Kind::kArray) {
      field.name += "[]";
      field.is_in_array = true;
      type = &type->Element();
      if (type->kind != Kind::kRecord || type->bytes == 0) break;
      offset %= type->bytes;
      field.period = type->bytes;
    }
    if (type->kind != Kind::kRecord || (type->is_library && is_users)) break;
    const std::vector<const Type::Member*> members = type->MembersAt(offset);
    if (members.empty()) return {"", field.offset + offset, 1, field.period};
    const Type::Member& first = *members[0];
    field.offset += first.offset;
    field.bytes = first.bytes;
    std::string names = first.name;
    for (std::size_t i = 1; i < members.size() && !type->is_library; ++i) {
      if (!members[i]->name.empty()) names += (names.empty() ? "" : "|") + members[i]->name;
    }
    Append(field.name, names.starts_with("_vptr") ? "<vtable pointer>" : names);
    if (names != first.name) break;
    is_users |= !type->is_library && !names.empty();
    offset -= first.offset;
    type = first.type;
  }
  return field;
}

std::vector<std::int64_t> PlacesOf(const Type& part, const Type& whole) {
  int budget = 4096;
  std::vector<std::int64_t> places;
  AddPlaces(part, whole, 0, 0, budget, places);
  return places;
}

}  // namespace stallprof::binary
