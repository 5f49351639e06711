// One thread's counts since they were last recorded, by call path, region, instruction and bucket.
#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/flat_hash_map.h>

#include <array>
#include <cstdint>
#include <deque>
#include <memory>
#include <tuple>
#include <vector>

#include "simulate/image/callers.h"
#include "simulate/image/code.h"
#include "simulate/model/hierarchy.h"

namespace stallprof::simulate {

struct Place {
  Callers::Id path = 0;
  std::uint32_t region = 0;

  bool operator==(const Place&) const = default;
};

// What became of some accesses, as they were or under one what-if.
struct Fate {
  std::uint64_t accesses = 0;  // These two are for a what-if, which may cut an access in pieces.
  std::uint64_t moved = 0;
  Traffic traffic;
};

class Tallies {
 public:
  struct Visit;

  // Of one access of a visit, to one bucket.
  struct Row {
    const Visit* visit = nullptr;
    std::uint32_t access = 0;
    std::uint32_t data = 0;
    std::uint64_t count = 0;
    std::unique_ptr<Fate[]> fates;  // The baseline's and each what-if's; null if all were hits.
  };

  // The row that an access used last, with the part of its count that it has not been given yet.
  struct Slot {
    std::uint32_t data = 0;
    std::uint64_t count = 0;
    Row* row = nullptr;
  };

  // A segment in one place.
  struct Visit {
    const Segment* segment = nullptr;
    Place place;
    std::uint64_t runs = 0;
    std::unique_ptr<Slot[]> slots;
    std::array<Visit*, 2> next{};  // Those that followed it last.
    Callers::Id callee = 0;
    std::unique_ptr<std::uint64_t[]> single_runs;  // By instruction, where they are counted so.
  };

  // Place, instruction, bucket and probe.
  using Firing = std::tuple<Callers::Id, std::uint32_t, Frame, std::uint32_t, std::size_t>;

  explicit Tallies(std::size_t fates) : fates_(fates), last_(&visits_.emplace_back()) {
    last_->next = {last_, last_};
  }

  Visit& Next(const Segment& segment, Place place) {
    for (Visit* next : last_->next) {
      if (next->segment == &segment && next->place == place) return *(last_ = next);
    }
    return Find(segment, place);
  }

  Slot& SlotOf(Visit& visit, std::uint32_t access, std::uint32_t data) {
    Slot& slot = visit.slots[access];
    if (slot.data != data) [[unlikely]] {
      Switch(visit, access, data);
    }
    return slot;
  }

  Fate* FatesOf(Row& row) const {
    if (row.fates == nullptr) row.fates = std::make_unique<Fate[]>(fates_);
    return row.fates.get();
  }

  // Gives the rows all of their counts.
  void Settle();
  void Clear();

  const std::deque<Visit>& visits() const { return visits_; }
  const std::deque<Row>& rows() const { return rows_; }
  absl::btree_map<Firing, std::uint64_t>& firings() { return firings_; }

 private:
  Visit& Find(const Segment& segment, Place place);
  void Switch(Visit& visit, std::uint32_t access, std::uint32_t data);

  std::size_t fates_;
  std::deque<Visit> visits_;  // The first is of no segment.
  Visit* last_;
  std::deque<Row> rows_;
  absl::flat_hash_map<std::tuple<const Segment*, Callers::Id, std::uint32_t>, Visit*> visit_index_;
  absl::flat_hash_map<std::pair<const Slot*, std::uint32_t>, Row*> row_index_;
  absl::btree_map<Firing, std::uint64_t> firings_;
};

}  // namespace stallprof::simulate
