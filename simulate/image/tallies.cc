#include "simulate/image/tallies.h"

#include <algorithm>
#include <utility>

namespace stallprof::simulate {

Tallies::Visit* Tallies::Find(Visit& last, std::uint32_t id, Place place, const Code& code) {
  const Segment* segment = code.Find(id);
  if (segment == nullptr) return nullptr;
  Visit*& visit = visit_index_[{segment, place.path, place.region}];
  if (visit == nullptr) {
    const auto accesses = static_cast<std::uint32_t>(segment->accesses.size());
    visit = &visits_.emplace_back(Visit{id, accesses, place, segment->outline});
    visit->segment = segment;
    visit->next = {visit, visit};
    if (accesses != 0) visit->slots = std::make_unique<Slot[]>(accesses);
    for (std::size_t i = 0; const Segment::Access& access : segment->accesses) {
      visit->slots[i++] = {0, access.bytes, access.is_store};
    }
  }
  visit->id = id;
  last.next = {visit, last.next[0]};
  return visit;
}

void Tallies::Switch(Visit& visit, Slot& slot, std::uint32_t data) {
  if (slot.row != nullptr) slot.row->count += std::exchange(slot.count, 0);
  Row*& row = row_index_[{&slot, data}];
  if (row == nullptr) {
    const auto access = static_cast<std::uint32_t>(&slot - visit.slots.get());
    row = &rows_.emplace_back(Row{&visit, access, data, visit.segment->FrameOfAccess(access)});
  }
  slot.data = data;
  slot.row = row;
}

void Tallies::Settle() {
  for (Row& row : rows_) {
    Slot& slot = row.visit->slots[row.access];
    if (slot.row == &row) row.count += std::exchange(slot.count, 0);
  }
}

void Tallies::Clear() {
  Settle();
  for (Row& row : rows_) {
    row.count = 0;
    row.fates.reset();
  }
  for (Visit& visit : visits_) {
    visit.runs = 0;
    visit.single_runs.reset();
  }
  firings_.clear();
}

}  // namespace stallprof::simulate
