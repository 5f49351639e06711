// One thread's counts since they were last recorded, by call path, region, instruction and bucket.
#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/flat_hash_map.h>

#include <array>
#include <bit>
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

  bool operator==(Place other) const {
    return std::bit_cast<std::uint64_t>(*this) == std::bit_cast<std::uint64_t>(other);
  }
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
    Frame frame = 0;
    std::uint64_t count = 0;
    std::unique_ptr<Fate[]> fates;  // The baseline's and each what-if's; null if all were hits.
  };

  // The row that an access used last, with the part of its count that it has not been given yet.
  struct Slot {
    std::uint32_t data = 0;
    std::uint16_t bytes = 0;
    bool is_store = false;
    std::uint64_t count = 0;
    Row* row = nullptr;
  };

  // A segment in one place. Its first cache line has all that most runs need.
  struct alignas(64) Visit {
    std::uint32_t id = 0;  // The last that its segment came by.
    std::uint32_t accesses = 0;
    Place place;
    Segment::Outline outline;
    std::uint64_t runs = 0;
    std::unique_ptr<Slot[]> slots;
    std::array<Visit*, 2> next{};  // Those that followed it last.

    const Segment* segment = nullptr;
    Callers::Id callee = 0;
    std::unique_ptr<std::uint64_t[]> single_runs;  // By instruction, where they are counted so.
  };

  // Place, instruction, bucket and probe.
  using Firing = std::tuple<Callers::Id, std::uint32_t, Frame, std::uint32_t, std::size_t>;

  explicit Tallies(std::size_t fates) : fates_(fates) {
    Visit& none = visits_.emplace_back(Visit{.place = {~Callers::Id{0}}});
    none.next = {&none, &none};
  }

  Visit& start() { return visits_.front(); }  // For what has no visit before it.

  // Null if no segment has that id.
  Visit* After(Visit& last, std::uint32_t id, Place place, const Code& code) {
    for (Visit* next : last.next) {
      if (next->id == id && next->place == place) [[likely]] {
        return next;
      }
    }
    return Find(last, id, place, code);
  }

  void Count(Visit& visit, Slot& slot, std::uint32_t data) {
    if (slot.data != data) [[unlikely]] {
      Switch(visit, slot, data);
    }
    ++slot.count;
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
  Visit* Find(Visit& last, std::uint32_t id, Place place, const Code& code);
  void Switch(Visit& visit, Slot& slot, std::uint32_t data);

  std::size_t fates_;
  std::deque<Visit> visits_;  // The first is of no segment.
  std::deque<Row> rows_;
  absl::flat_hash_map<std::tuple<const Segment*, Callers::Id, std::uint32_t>, Visit*> visit_index_;
  absl::flat_hash_map<std::pair<const Slot*, std::uint32_t>, Row*> row_index_;
  absl::btree_map<Firing, std::uint64_t> firings_;
};

}  // namespace stallprof::simulate
