#include "simulate/image/tallies.h"

#include <algorithm>
#include <utility>

namespace stallprof::simulate {

Tallies::Visit& Tallies::Find(const Segment& segment, Place place) {
  Visit*& visit = visit_index_[{&segment, place.path, place.region}];
  if (visit == nullptr) {
    visit = &visits_.emplace_back(Visit{&segment, place});
    visit->next = {visit, visit};
    if (!segment.accesses.empty()) visit->slots = std::make_unique<Slot[]>(segment.accesses.size());
  }
  last_->next = {visit, last_->next[0]};
  return *(last_ = visit);
}

void Tallies::Switch(Visit& visit, std::uint32_t access, std::uint32_t data) {
  Slot& slot = visit.slots[access];
  if (slot.row != nullptr) slot.row->count += slot.count;
  Row*& row = row_index_[{&slot, data}];
  if (row == nullptr) row = &rows_.emplace_back(Row{&visit, access, data});
  slot = {data, 0, row};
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
