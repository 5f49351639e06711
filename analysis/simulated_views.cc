#include "analysis/simulated_views.h"

#include <absl/container/btree_map.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <numeric>

#include "recording/exact_counts.h"

namespace stallprof::analysis {
namespace {

using profile::Id;
using profile::kNoId;
using recording::kLevelNames;
using recording::LevelEvent;
using EventSums = std::vector<std::int64_t>;

Id SimulatedEvent(const profile::Catalog& catalog, const std::string& name) {
  for (Id id = 0; id < catalog.events.size(); ++id) {
    if (catalog.events[id].name == name && catalog.events[id].IsSimulated()) return id;
  }
  return kNoId;
}

EventSums SumsOf(const Selection& selection) {
  EventSums sums(selection.catalog().events.size());
  for (const profile::Total& total : selection.all_totals())
    sums[total.event] += total.tally.weight;
  return sums;
}

// The events of one level. The first cache and the TLB see all loads and stores.
class LevelReader {
 public:
  LevelReader(const profile::Catalog& catalog, std::size_t level) {
    constexpr std::array kQuantities = {"accesses",    "stores",  "misses",     "store_misses",
                                        "cold_misses", "memtime", "writebacks", "prefetches"};
    for (const char* name : kQuantities)
      events_[name] = SimulatedEvent(catalog, LevelEvent(level, name));
    if (events_["accesses"] != kNoId) return;
    events_["loads"] = SimulatedEvent(catalog, "loads");
    events_["stores"] = SimulatedEvent(catalog, "stores");
  }

  bool exists() const { return events_.at("misses") != kNoId; }

  // As the columns from `accesses` on; empty if nothing reached the level.
  std::vector<Cell> Cells(const EventSums& sums) const {
    const auto find = [&](const char* name) -> std::optional<std::int64_t> {
      const auto event = events_.find(name);
      if (event == events_.end() || event->second == kNoId) return std::nullopt;
      return sums[event->second];
    };
    const auto of = [&](const char* name) { return find(name).value_or(0); };
    const std::int64_t accesses = find("accesses").value_or(of("loads") + of("stores"));
    if (accesses == 0 && of("writebacks") == 0) return {};
    return {accesses,
            accesses - of("stores"),
            of("stores"),
            accesses - of("misses"),
            of("misses"),
            of("misses") - of("store_misses"),
            of("store_misses"),
            of("cold_misses"),
            OrNull(find("writebacks")),
            OrNull(find("prefetches")),
            of("memtime")};
  }

 private:
  absl::btree_map<std::string, Id> events_;
};

void AddMissRates(Table& table) {
  table.columns.push_back({"miss_rate", Column::Type::kShare});
  for (std::vector<Cell>& row : table.rows) {
    const auto accesses = static_cast<double>(table.Get<std::int64_t>(row, "accesses"));
    const auto misses = static_cast<double>(table.Get<std::int64_t>(row, "misses"));
    row.push_back(accesses == 0 ? Cell() : Cell(misses / accesses));
  }
}

void NoteMachine(const profile::Catalog& catalog, Table& table) {
  const Id memtime = SimulatedEvent(catalog, "memtime");
  table.notes.push_back(
      memtime == kNoId
          ? "This run was not simulated. Use `stallprof simulate PROGRAM`."
          : fmt::format("Simulated: {}. Memtime is in cycles, as if no two accesses overlapped.",
                        catalog.events[memtime].description));
}

Table CacheTable(const Selection& selection, bool by_function, bool by_data) {
  const profile::Catalog& catalog = selection.catalog();
  Table table{{{"level", Column::Type::kText}}};
  if (by_function) table.columns.push_back({"function", Column::Type::kText});
  if (by_data) table.columns.push_back({"data", Column::Type::kText});
  table.columns.insert(table.columns.end(),
                       {{"accesses", Column::Type::kCount, false},
                        {"loads", Column::Type::kCount},
                        {"stores", Column::Type::kCount},
                        {"hits", Column::Type::kCount, !by_function || !by_data},
                        {"misses", Column::Type::kCount},
                        {"load_misses", Column::Type::kCount, false},
                        {"store_misses", Column::Type::kCount, false},
                        {"cold_misses", Column::Type::kCount},
                        {"writebacks", Column::Type::kCount, false},
                        {"prefetches", Column::Type::kCount, false},
                        {"memtime", Column::Type::kCount}});
  absl::btree_map<std::pair<Id, Id>, EventSums> sums;
  for (const profile::Total& total : selection.all_totals()) {
    if (!catalog.events[total.event].IsSimulated() || total.bucket == profile::kNotMemory) continue;
    EventSums& own = sums[{by_function ? selection.profile().LocationOf(total.path).function : 0,
                           by_data ? total.bucket : 0}];
    own.resize(catalog.events.size());
    own[total.event] += total.tally.weight;
  }
  std::vector<LevelReader> levels;
  levels.reserve(kLevelNames.size());
  for (std::size_t level = 0; level < kLevelNames.size(); ++level)
    levels.emplace_back(catalog, level);
  // A function's or a bucket's levels stay together, and the most memtime comes first.
  const Id memtime = SimulatedEvent(catalog, "memtime");
  std::vector<const decltype(sums)::value_type*> order;
  order.reserve(sums.size());
  for (const auto& entry : sums) order.push_back(&entry);
  if (memtime == kNoId) order.clear();
  std::ranges::stable_sort(order, std::greater(),
                           [&](auto* entry) { return entry->second[memtime]; });
  for (const auto* entry : order) {
    for (std::size_t level = 0; level < levels.size(); ++level) {
      std::vector<Cell> cells =
          levels[level].exists() ? levels[level].Cells(entry->second) : std::vector<Cell>();
      if (cells.empty()) continue;
      std::vector<Cell>& row = table.rows.emplace_back(1, std::string(kLevelNames[level]));
      if (by_function) row.emplace_back(catalog.functions[entry->first.first].name);
      if (by_data) row.emplace_back(catalog.buckets[entry->first.second].name);
      row.insert(row.end(), cells.begin(), cells.end());
    }
  }
  AddMissRates(table);
  NoteMachine(catalog, table);
  return table;
}

}  // namespace

Table CacheView(const Selection& selection) { return CacheTable(selection, true, true); }
Table CacheFunctionsView(const Selection& selection) { return CacheTable(selection, true, false); }
Table CacheDataView(const Selection& selection) { return CacheTable(selection, false, true); }

Table CacheByLevel(const Table& cache) {
  const std::size_t first = *cache.IndexOf("accesses");
  const std::size_t count = *cache.IndexOf("miss_rate") - first;
  Table table{{cache.columns[0]}};
  for (std::size_t i = 0; i < count; ++i) table.columns.push_back(cache.columns[first + i]);
  table.columns[*table.IndexOf("hits")].in_text = true;
  for (const std::string_view level : kLevelNames) {
    std::vector<Cell> sums(1 + count);
    for (const std::vector<Cell>& row : cache.rows) {
      if (std::get<std::string>(row[0]) != level) continue;
      sums[0] = row[0];
      for (std::size_t i = 0; i < count; ++i) {
        const auto* part = std::get_if<std::int64_t>(&row[first + i]);
        const auto* sum = std::get_if<std::int64_t>(&sums[1 + i]);
        if (part != nullptr) sums[1 + i] = *part + (sum == nullptr ? 0 : *sum);
      }
    }
    if (sums[0] != Cell()) table.rows.push_back(std::move(sums));
  }
  AddMissRates(table);
  return table;
}

Table WhatIfView(const Selection& selection) {
  const profile::Catalog& catalog = selection.catalog();
  const EventSums sums = SumsOf(selection);
  const auto find = [&](const std::string& name) -> std::optional<std::int64_t> {
    const Id event = SimulatedEvent(catalog, name);
    return event == kNoId ? std::nullopt : std::optional(sums[event]);
  };
  Table table{{{"what_if", Column::Type::kText},
               {"number", Column::Type::kCount, false},
               {"name", Column::Type::kText},
               {"level", Column::Type::kText, false},
               {"baseline", Column::Type::kCount},
               {"predicted", Column::Type::kCount, true, "not applied"},
               {"change", Column::Type::kChange}}};
  for (std::size_t number = 1;; ++number) {
    const Id first = SimulatedEvent(catalog, recording::WhatIfEvent(number, "memtime"));
    if (first == kNoId) break;
    const Id moved = SimulatedEvent(catalog, recording::WhatIfEvent(number, "moved"));
    const bool is_applied =
        moved == kNoId ||
        std::ranges::count(selection.profile().totals(), moved, &profile::Total::event) != 0;
    const auto add = [&](const std::string& event, const Cell& level) {
      const std::optional<std::int64_t> before = find(event);
      std::optional<std::int64_t> after = find(recording::WhatIfEvent(number, event));
      if (!after) return;
      if (!is_applied) after.reset();
      table.rows.push_back({catalog.events[first].description, static_cast<std::int64_t>(number),
                            event, level, OrNull(before), OrNull(after),
                            after && before > 0 ? Cell(static_cast<double>(*after - *before) /
                                                       static_cast<double>(*before))
                                                : Cell()});
    };
    for (std::size_t level = 0; level < kLevelNames.size(); ++level) {
      add(LevelEvent(level, "misses"), std::string(kLevelNames[level]));
    }
    add("memtime", {});
  }
  if (table.rows.empty()) {
    table.notes.emplace_back(
        "This run tried no changes. Use, for one, `stallprof simulate --what-if 'transpose A' "
        "PROGRAM`.");
  }
  return table;
}

Table ProbesView(const Selection& selection) {
  const EventSums sums = SumsOf(selection);
  Table table{{{"name", Column::Type::kText},
               {"count", Column::Type::kCount},
               {"rule", Column::Type::kSource}}};
  for (std::size_t number = 1;; ++number) {
    const Id id = SimulatedEvent(selection.catalog(), recording::ProbeEvent(number));
    if (id == kNoId) break;
    const profile::Event& event = selection.catalog().events[id];
    table.rows.push_back({event.name, sums[id], event.description});
  }
  table.notes.emplace_back(
      table.rows.empty()
          ? "This run had no probes. Use, for one, `stallprof simulate --probe 'on L1Miss for A do "
            "count' PROGRAM`."
          : "See where one fired with --event probe1 and --view lines, tree or data.");
  return table;
}

std::optional<std::int64_t> SimulatedCount(const Selection& selection, const std::string& event,
                                           Id bucket) {
  const Id id = SimulatedEvent(selection.catalog(), event);
  if (id == kNoId) return std::nullopt;
  std::int64_t sum = 0;
  for (const profile::Total& total : selection.all_totals()) {
    if (total.event == id && (bucket == kNoId || total.bucket == bucket)) sum += total.tally.weight;
  }
  return sum;
}

}  // namespace stallprof::analysis
