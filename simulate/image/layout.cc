#include "simulate/image/layout.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "events/spelling.h"

namespace stallprof::simulate {
namespace {

using Change = LayoutChange::Kind;

constexpr std::uint64_t kToTheEnd = std::uint64_t{1} << 62;
constexpr std::uint64_t kGroupAlignment = 64;

std::uint64_t AlignedUp(std::uint64_t value, std::uint64_t alignment) {
  return (value + alignment - 1) & ~(alignment - 1);
}

std::uint64_t AlignmentOf(const binary::Type& type, int depth = 0) {
  const binary::Type& element = type.Element();
  if (element.kind != binary::Type::Kind::kRecord || depth == binary::Type::kDeepest) {
    return std::uint64_t{1} << std::countr_zero(static_cast<std::uint64_t>(element.bytes | 16));
  }
  std::uint64_t alignment = 1;
  for (const binary::Type::Member& member : element.members()) {
    alignment = std::max(alignment, AlignmentOf(*member.type, depth + 1));
  }
  return alignment;
}

// The members of a base class, and of a struct with no name, are the outer one's.
void AddFields(const binary::Type& record, std::uint64_t base, int depth,
               std::vector<Shape::Field>& fields) {
  for (const binary::Type::Member& member : record.members()) {
    const std::uint64_t offset = base + member.offset;
    if (member.name.empty() && depth < binary::Type::kDeepest) {
      AddFields(*member.type, offset, depth + 1, fields);
    } else if (!fields.empty() && offset < fields.back().offset + fields.back().bytes) {
      fields.back().names.push_back(member.name);
      fields.back().bytes =
          std::max(fields.back().bytes, offset + member.bytes - fields.back().offset);
    } else if (member.bytes > 0) {
      fields.push_back({{member.name},
                        offset,
                        static_cast<std::uint64_t>(member.bytes),
                        std::uint64_t{1} << std::countr_zero(offset | AlignmentOf(*member.type))});
    }
  }
}

absl::Status Unfit(const std::string& cause, const std::string& remedy) {
  return absl::FailedPreconditionError(cause + ".\n" + remedy);
}

}  // namespace

Shape Shape::Of(const binary::Type* type) {
  if (type == nullptr) return {};
  const binary::Type& element = type->Element();
  Shape shape{static_cast<std::uint64_t>(element.bytes), {}, {}, element.name};
  for (const std::int64_t extent : type->Extents()) shape.extents.push_back(extent);
  if (!element.EndsInFlexibleArray()) AddFields(element, 0, 0, shape.fields);
  return shape;
}

absl::Status Layout::PlanRows(const LayoutChange& change, const Shape& shape,
                              std::uint64_t first_bytes) {
  const bool needs_element = kind_ != Change::kPad || change.row_elements != 0;
  if (element_bytes_ == 0 && needs_element) {
    return Unfit("the size of its elements is not known", "Build with -g, or add element=BYTES.");
  }
  if (kind_ == Change::kInterleave) return absl::OkStatus();
  // The type of a pointer to rows lacks the outermost extent.
  std::uint64_t typed_bytes = element_bytes_;
  for (const std::uint64_t extent : shape.extents) {
    if ((typed_bytes *= extent) < first_bytes && extent != 0) extents_.push_back(extent);
  }
  if (change.row_elements != 0) extents_ = {change.row_elements};
  if (kind_ == Change::kPad) {
    row_bytes_ = !extents_.empty()      ? extents_[0] * element_bytes_
                 : shape.fields.empty() ? 0
                                        : element_bytes_;
    summary_ = row_bytes_ == 0 ? "has no rows that its type shows, so it is padded in front; row= "
                                 "would give them"
                               : fmt::format("is padded after every {} bytes", row_bytes_);
    return absl::OkStatus();
  }
  const std::uint64_t elements = first_bytes / element_bytes_;
  const auto side = static_cast<std::uint64_t>(std::llround(std::sqrt(elements)));
  if (extents_.empty() && side > 1 && side * side == elements) extents_ = {side};
  if (extents_.empty()) {
    return Unfit("its type shows no rows", "Add row=N, for N elements that lie side by side.");
  }
  summary_ =
      fmt::format("is taken to have rows of {} elements of {} bytes", extents_[0], element_bytes_);
  return absl::OkStatus();
}

void Layout::AddGroup(const std::vector<const Shape::Field*>& fields) {
  if (fields.empty()) return;
  Group group{0, groups_.empty() ? 0 : groups_.back().bytes_before + groups_.back().bytes};
  std::uint64_t alignment = 1;
  for (const Shape::Field* field : fields) {
    group.bytes = AlignedUp(group.bytes, field->alignment);
    pieces_.push_back({field->offset, field->bytes, groups_.size(), group.bytes});
    group.bytes += field->bytes;
    alignment = std::max(alignment, field->alignment);
  }
  group.bytes = AlignedUp(group.bytes, alignment);
  groups_.push_back(group);
}

absl::Status Layout::PlanFields(const LayoutChange& change, const Shape& shape,
                                const Names& names) {
  if (shape.fields.empty() || element_bytes_ == 0) {
    return Unfit("its elements are not known to be structs of a fixed size",
                 "Build with -g, and keep the block in a pointer to the struct.");
  }
  std::vector<std::string> known;
  std::vector<const Shape::Field*> rest;
  for (const Shape::Field& field : shape.fields) {
    known.insert(known.end(), field.names.begin(), field.names.end());
    rest.push_back(&field);
  }
  std::vector<const Shape::Field*> first;
  for (const NameSet set : change.fields) {
    const Name& name = names.FirstOf(set);
    const auto matches = [&name](const std::string& own) { return name.Matches(own); };
    if (std::ranges::none_of(known, matches)) {
      return Unfit(
          fmt::format("{} in {}", name.Absence(), shape.element_name),
          events::NearestOr(name.text, known, fmt::format("It has: {}.", fmt::join(known, ", "))));
    }
    std::erase_if(rest, [&](const Shape::Field* field) {
      const bool is_named = std::ranges::any_of(field->names, matches);
      if (is_named) first.push_back(field);
      return is_named;
    });
  }
  if (kind_ == Change::kReorder) first.insert(first.end(), rest.begin(), rest.end());
  AddGroup(first);
  if (kind_ == Change::kSplit && !first.empty()) AddGroup(rest);
  for (const Shape::Field* field : first.empty() ? rest : decltype(rest)()) AddGroup({field});
  std::ranges::sort(pieces_, {}, &Piece::offset);
  std::vector<std::uint64_t> sizes;
  sizes.reserve(groups_.size());
  for (const Group& group : groups_) sizes.push_back(group.bytes);
  summary_ = fmt::format("has elements of {} bytes, which become {}", element_bytes_,
                         fmt::join(sizes, " + "));
  return absl::OkStatus();
}

absl::StatusOr<Layout> Layout::Make(const LayoutChange& change, const Shape& shape,
                                    std::uint64_t first_bytes, const Names& names) {
  Layout layout;
  layout.kind_ = change.kind;
  layout.element_bytes_ = change.element_bytes != 0 ? change.element_bytes : shape.element_bytes;
  absl::Status status;
  if (change.kind == Change::kSplit || change.kind == Change::kReorder) {
    status = layout.PlanFields(change, shape, names);
  } else if (change.kind != Change::kAlign && change.kind != Change::kPack) {
    layout.padding_ = change.bytes;
    status = layout.PlanRows(change, shape, first_bytes);
  }
  if (!status.ok()) return status;
  return layout;
}

std::uint64_t Layout::StartOf(std::size_t group, std::uint64_t bytes) const {
  const std::uint64_t elements = (bytes + element_bytes_ - 1) / element_bytes_;
  return AlignedUp(elements * groups_[group].bytes_before, kGroupAlignment) +
         kGroupAlignment * group;
}

std::uint64_t Layout::NewBytes(std::uint64_t bytes) const {
  if (kind_ == Change::kPad) return bytes + padding_ * (row_bytes_ == 0 ? 1 : bytes / row_bytes_);
  if (groups_.empty()) return bytes;
  return StartOf(groups_.size() - 1, bytes) +
         (bytes + element_bytes_ - 1) / element_bytes_ * groups_.back().bytes;
}

// The order of the indices is reversed.
Layout::Run Layout::FindTransposed(std::uint64_t offset, std::uint64_t bytes) const {
  std::uint64_t rest = offset / element_bytes_;
  std::uint64_t outermost = bytes / element_bytes_;
  std::uint64_t index = 0;
  for (const std::uint64_t extent : extents_) {
    index = index * extent + rest % extent;
    rest /= extent;
    outermost /= extent;
  }
  if (rest >= outermost) return {offset, kToTheEnd};
  const std::uint64_t within = offset % element_bytes_;
  return {(index * outermost + rest) * element_bytes_ + within, element_bytes_ - within};
}

Layout::Run Layout::FindField(std::uint64_t offset, std::uint64_t bytes) const {
  const std::uint64_t within = offset % element_bytes_;
  const auto after = std::ranges::upper_bound(pieces_, within, {}, &Piece::offset);
  if (after == pieces_.begin() || within >= after[-1].offset + after[-1].bytes) {
    return {0, (after == pieces_.end() ? element_bytes_ : after->offset) - within, true};
  }
  const Piece& piece = after[-1];
  return {StartOf(piece.group, bytes) + offset / element_bytes_ * groups_[piece.group].bytes +
              piece.new_offset + within - piece.offset,
          piece.offset + piece.bytes - within};
}

Layout::Run Layout::Find(std::uint64_t offset, std::uint64_t bytes) const {
  if (!groups_.empty()) return FindField(offset, bytes);
  if (kind_ == Change::kTranspose) return FindTransposed(offset, bytes);
  if (row_bytes_ == 0) return {offset + padding_, kToTheEnd};
  return {offset + offset / row_bytes_ * padding_, row_bytes_ - offset % row_bytes_};
}

}  // namespace stallprof::simulate
