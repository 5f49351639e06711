// The events of a perf.data file, and which of them a record belongs to.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/status/status.h>
#include <linux/perf_event.h>

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "collect/perf_data/record.h"

namespace stallprof::collect::perf_data {

constexpr std::size_t kMaxEvents = 8192;
constexpr std::size_t kMaxEventIds = std::size_t{1} << 22;
// PERF_FORMAT_LOST, which is newer than the oldest kernel headers that this builds with.
constexpr std::uint64_t kFormatLost = 1 << 4;

struct Event {
  perf_event_attr attributes;
  std::string name;  // As perf spells it; empty if the file does not say.
  // Numbers the events in order, but for `dummy`, which only carries mappings and names.
  std::optional<std::uint16_t> index;
  std::uint64_t weight_factor = 1;

  bool CountsTime() const;
  // For a sample that does not give its period.
  std::uint64_t UsualWeight() const;
};

class EventList {
 public:
  // `attributes` may be of any version. `ids` are 64-bit numbers.
  absl::Status Add(std::string_view attributes, std::string_view ids);
  // For events that are opened here, of which several may have one index.
  void Add(Event event) { events_.push_back(std::move(event)); }
  void AddId(std::uint64_t id, std::size_t position) { by_id_[id] = &events_[position]; }
  void NameById(std::uint64_t id, std::string_view name);
  // In a pipe, this may come before the event does.
  void NameByPosition(std::size_t position, std::string_view name);

  // Null if unknown. Events never move.
  const Event* ById(std::uint64_t id) const;
  const Event* Of(const Record& record) const;

  // 0 if the record has none, as those that perf makes up for what was there before it started.
  std::uint64_t TimeOf(const Record& record) const;

  const std::deque<Event>& all() const { return events_; }
  // The number of events that have an index.
  std::size_t indexed() const { return indexed_; }

 private:
  std::deque<Event> events_;
  std::uint16_t indexed_ = 0;
  absl::flat_hash_map<std::uint64_t, Event*> by_id_;
  absl::flat_hash_map<std::size_t, std::string> early_names_;
};

}  // namespace stallprof::collect::perf_data
