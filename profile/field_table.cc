#include "profile/field_table.h"

#include <fmt/format.h>

#include <algorithm>
#include <bitset>
#include <cmath>
#include <map>
#include <numeric>

#include "profile/contention.h"

namespace stallprof::profile {
namespace {

using binary::AccessShape;
using binary::Modulo;
using binary::Type;
using binary::TypedPlace;
using Use = FieldTable::Use;

constexpr std::int64_t kLargestUntypedElement = 4096;
constexpr std::size_t kLeastUntypedSamples = 3;

bool IsRecord(const Type& type) { return type.kind == Type::Kind::kRecord && type.bytes > 0; }

std::optional<std::int64_t> OffsetOf(const Use& use) {
  const Sample& sample = use.pending->sample;
  return (sample.flags & Sample::kHasOffset) != 0 ? std::optional(sample.offset) : std::nullopt;
}

// The size that all of a bucket's blocks seem to have, or 0.
std::uint64_t UsualBlockBytes(const BucketSize& size) {
  const double mean = size.blocks < 2 ? 0 : size.bytes / size.blocks;
  return std::abs(mean - std::round(mean)) < 1e-3 ? std::llround(mean) : 0;
}

// Whether a block may be made of these, and is no larger object of a derived class, or header with
// data behind it.
bool Fills(const TypedPlace& typed, std::uint64_t block_bytes) {
  const Type& type = *typed.element;
  const std::int64_t room = static_cast<std::int64_t>(block_bytes) + typed.place.offset;
  if (block_bytes == 0 || room == type.bytes || type.EndsInFlexibleArray()) return true;
  return room > 0 && room % type.bytes == 0 &&
         (!type.IsPolymorphic() || room > kLargestUntypedElement);
}

// Where in its struct the code accesses, if that is the same every time.
std::optional<std::int64_t> FixedOffset(const TypedPlace& typed) {
  const Type& type = *typed.element;
  const auto [offset, stride] = typed.place;
  if (!IsRecord(type)) return std::nullopt;
  if (stride != 0 && stride % type.bytes == 0 && !type.EndsInFlexibleArray()) {
    return Modulo(offset, type.bytes);
  }
  if (offset < 0 || (offset >= type.bytes && !type.EndsInFlexibleArray())) return std::nullopt;
  if (stride == 0) return offset;
  const binary::Field field = FieldAt(type, offset);
  const bool stays_in_field = field.name.ends_with("[]") || stride % field.period == 0;
  return field.is_in_array && stays_in_field ? std::optional(offset) : std::nullopt;
}

// A derived class says more than its base, unless it is in doubt.
std::int64_t Trust(const TypedPlace& typed) {
  return typed.is_in_scope ? typed.element->bytes : -typed.element->bytes;
}

// Whether nearly all of one instruction's samples have one offset in their elements.
bool KeepsToOneOffset(std::span<const Use> uses, std::int64_t element_bytes) {
  std::map<std::int64_t, std::size_t> counts;
  std::size_t all = 0;
  std::size_t most = 0;
  for (const Use& use : uses) {
    if (!OffsetOf(use)) continue;
    ++all;
    most = std::max(most, ++counts[*OffsetOf(use) % element_bytes]);
  }
  return 10 * most >= 9 * all;
}

// In thousandths. The elements around the sampled one count as being used in the same way.
std::int64_t LineUse(const AccessShape& shape, const binary::Field& field, std::int64_t offset,
                     std::int64_t pointee_bytes, std::optional<std::uint64_t> address) {
  const std::int64_t period = shape.own.place.stride % pointee_bytes == 0
                                  ? std::max(pointee_bytes, field.period)
                                  : field.period;
  const bool walks_member = field.name.ends_with("[]") && shape.own.place.stride % period != 0;
  if (shape.is_passed_on || (walks_member && field.bytes == 0)) return 0;
  // Bytes count from the accessed one.
  const std::int64_t first =
      address ? -static_cast<std::int64_t>(*address % kLineBytes) : -(offset % kLineBytes);
  const std::int64_t count = std::min(period, kLineBytes);
  std::bitset<kLineBytes> used;
  const auto mark = [&](std::int64_t start, std::int64_t bytes) {
    const std::int64_t from = Modulo(start - first, period);
    for (const std::int64_t copy : {from - period, from}) {
      const std::int64_t end = std::min(copy + bytes, count);
      for (std::int64_t i = std::max<std::int64_t>(copy, 0); i < end; ++i) used.set(i);
    }
  };
  const std::int64_t own = walks_member ? field.offset - offset : 0;
  if (walks_member) mark(own, field.bytes);
  for (const AccessShape::Touch& touch : shape.touches) {
    mark(own + touch.place.offset - shape.own.place.offset, touch.bytes);
  }
  return 1000 * static_cast<std::int64_t>(used.count()) / count;
}

}  // namespace

const FieldTable::Access& FieldTable::AccessOf(const PendingSample& pending) {
  const auto [known, is_new] = accesses_.try_emplace(pending.InstructionKey());
  Access& access = known->second;
  binary::Binary* file = is_new ? code_.BinaryOf(pending.module) : nullptr;
  if (file == nullptr) return access;
  const binary::CallFrame frame{&file->data(), pending.access->instruction};
  if (const auto function = frame.module->FunctionAt(frame.pc)) {
    access.shape = ShapeOfAccess(*function, frame.pc);
  }
  for (const TypedPlace& typed : binary::HoldersOfAccess({&frame, 1}).types) {
    access.is_typed = true;
    const std::optional<std::int64_t> offset = FixedOffset(typed);
    if (offset && (!access.record || Trust(typed) > Trust(*access.record))) {
      access.record = {typed.element, {*offset}, typed.is_in_scope};
    }
  }
  return access;
}

// The offset in the block is surer than what the code seems to do, but a pool's blocks hold other
// things than they are declared with.
std::optional<FieldTable::Position> FieldTable::TypedPosition(const Use& use,
                                                              std::uint64_t usual_block_bytes) {
  const PendingSample& pending = *use.pending;
  const std::span<const TypedPlace> types = variables_.TypesOf(pending.bucket);
  const std::uint64_t block_bytes = OffsetOf(use) ? use.block_bytes : usual_block_bytes;
  const auto whole =
      std::ranges::find_if(types, [&](auto& own) { return Fills(own, block_bytes); });
  const Type* element = whole == types.end() ? nullptr : whole->element;
  binary::Binary* file = code_.BinaryOf(pending.module);
  const bool has_types = file != nullptr && file->data().HasTypesAt(pending.access->instruction);
  if (element != nullptr ? !IsRecord(*element) : !has_types) return std::nullopt;
  const Access& access = AccessOf(pending);
  std::vector<std::int64_t> places;
  if (element != nullptr && access.record) places = PlacesOf(*access.record->element, *element);
  if (element != nullptr && OffsetOf(use) && (!access.record || !places.empty())) {
    const std::int64_t offset = *OffsetOf(use) + whole->place.offset;
    if (offset < 0) return std::nullopt;
    return Position{element, element->bytes,
                    element->EndsInFlexibleArray() ? offset : offset % element->bytes};
  }
  if (access.record) {
    const Type* type = places.size() == 1 ? element : access.record->element;
    return Position{type, type->bytes,
                    access.record->place.offset + (places.size() == 1 ? places[0] : 0)};
  }
  // A pointer of no known type is taken for one to the start of a node.
  if (element == nullptr || access.is_typed || !access.shape ||
      static_cast<std::int64_t>(block_bytes) != element->bytes) {
    return std::nullopt;
  }
  const auto [offset, stride] = access.shape->own.place;
  if (stride != 0 || offset < 0 || offset >= element->bytes) return std::nullopt;
  return Position{element, element->bytes, offset};
}

std::int64_t FieldTable::UntypedElementBytes(std::span<const std::vector<Use>> by_instruction,
                                             std::uint64_t usual_block_bytes) {
  std::int64_t bytes = 0;
  for (const std::vector<Use>& uses : by_instruction) {
    const std::optional<AccessShape>& shape = AccessOf(*uses[0].pending).shape;
    const std::int64_t period = shape && OffsetOf(uses[0]) ? shape->Period() : 0;
    if (period != 0 && KeepsToOneOffset(uses, period)) bytes = std::gcd(bytes, period);
  }
  if (bytes == 0) bytes = static_cast<std::int64_t>(usual_block_bytes);
  return bytes <= kLargestUntypedElement ? bytes : 0;
}

void FieldTable::AssignUntyped(std::span<const Use> uses, std::uint64_t usual_block_bytes) {
  std::map<std::uint64_t, std::vector<Use>> groups;
  for (const Use& use : uses) groups[use.pending->InstructionKey()].push_back(use);
  std::vector<std::vector<Use>> by_instruction;
  for (auto& [instruction, own] : groups) {
    if (own.size() >= kLeastUntypedSamples) by_instruction.push_back(std::move(own));
  }
  const std::int64_t bytes = UntypedElementBytes(by_instruction, usual_block_bytes);
  if (bytes == 0) return;
  for (const std::vector<Use>& own : by_instruction) {
    const std::optional<AccessShape>& shape = AccessOf(*own[0].pending).shape;
    if (!shape || shape->own.bytes >= bytes || shape->own.place.stride % bytes != 0 ||
        !KeepsToOneOffset(own, bytes)) {
      continue;
    }
    // Samples that hit a tracked block tell where the others are.
    const auto witness =
        std::ranges::find_if(own, [](auto& use) { return OffsetOf(use).has_value(); });
    const std::int64_t offset =
        witness == own.end() ? shape->own.place.offset : *OffsetOf(*witness) % bytes;
    if (offset < 0 || offset >= bytes || (witness == own.end() && usual_block_bytes == 0)) continue;
    for (const Use& use : own) {
      Set(*use.pending, {nullptr, bytes, OffsetOf(use).value_or(offset) % bytes});
    }
  }
}

const FieldTable::Member& FieldTable::MemberAt(Id bucket, const Position& position,
                                               int untyped_bytes) {
  constexpr std::size_t kMostKept = 1 << 16;  // A flexible array has offsets without end.
  if (members_.size() == kMostKept) members_.clear();
  const auto [member, is_unseen] = members_.try_emplace(
      {bucket, position.type, position.element_bytes, position.offset, untyped_bytes});
  if (!is_unseen) return member->second;
  const binary::Field field =
      position.type != nullptr ? FieldAt(*position.type, position.offset)
                               : binary::Field{fmt::format("+{}", position.offset), position.offset,
                                               untyped_bytes, position.element_bytes};
  std::string type = position.type == nullptr ? "" : position.type->name;
  if (position.type != nullptr && type.empty()) type = "<anonymous>";
  const auto [known, is_new] =
      ids_.try_emplace({bucket, type + " " + field.name, position.element_bytes,
                        field.name.empty() ? 0 : field.offset},
                       catalog_.fields.size());
  if (is_new) {
    catalog_.fields.push_back({bucket, field.name.empty() ? "<padding>" : field.name, type,
                               field.offset, field.bytes, position.element_bytes});
  }
  return member->second = {field, known->second};
}

void FieldTable::Set(PendingSample& pending, const Position& position) {
  const Access& access = AccessOf(pending);
  const std::optional<AccessShape>& shape = access.shape;
  const auto& [field, id] = MemberAt(static_cast<Id>(pending.sample.bucket), position,
                                     position.type == nullptr ? shape->own.bytes : 0);
  pending.sample.field = id;
  const bool is_exact = pending.access->kind == binary::RecoveredAccess::Kind::kExact;
  if (shape) {
    pending.sample.line_use =
        LineUse(*shape, field, position.offset,
                access.record ? access.record->element->bytes : position.element_bytes,
                is_exact ? std::optional(pending.access->address) : std::nullopt);
  }
}

void FieldTable::Assign(std::span<const Use> uses, const BucketSize& size) {
  const std::uint64_t usual_block_bytes = UsualBlockBytes(size);
  bool is_typed = !variables_.TypesOf(uses[0].pending->bucket).empty();
  for (const Use& use : uses) {
    if (const std::optional<Position> position = TypedPosition(use, usual_block_bytes)) {
      Set(*use.pending, *position);
      is_typed = true;
    }
  }
  if (!is_typed) AssignUntyped(uses, usual_block_bytes);
}

}  // namespace stallprof::profile
