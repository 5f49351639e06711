#include "collect/perf_data/event_list.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace stallprof::collect::perf_data {
namespace {

constexpr std::size_t kLongestEventName = 1024;

// The fields of one word each that begin a sample, and those that end any other record.
constexpr std::uint64_t kBeforeSampleTime =
    PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID;
constexpr std::uint64_t kBeforeSampleId = kBeforeSampleTime | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR;
constexpr std::uint64_t kAfterTrailingId =
    PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER;
constexpr std::uint64_t kAfterTrailingTime = kAfterTrailingId | PERF_SAMPLE_ID;

// The word after the fields `before` in a sample, or before the fields `after` in another record.
std::uint64_t FieldOf(const Record& record, const perf_event_attr& attributes, std::uint64_t before,
                      std::uint64_t after) {
  const bool is_sample = record.type() == PERF_RECORD_SAMPLE;
  const std::vector<std::uint64_t>& words = record.words();
  const std::size_t passed =
      std::popcount<std::uint64_t>(attributes.sample_type & (is_sample ? before : after));
  if (passed >= words.size() || (!is_sample && attributes.sample_id_all == 0)) return 0;
  return words[is_sample ? passed : words.size() - 1 - passed];
}

}  // namespace

bool Event::CountsTime() const {
  return attributes.type == PERF_TYPE_SOFTWARE && (attributes.config == PERF_COUNT_SW_CPU_CLOCK ||
                                                   attributes.config == PERF_COUNT_SW_TASK_CLOCK);
}

std::uint64_t Event::UsualWeight() const {
  if (attributes.sample_period == 0) return 1;
  if (attributes.freq == 0) return attributes.sample_period;
  return CountsTime() ? 1'000'000'000 / attributes.sample_freq : 1;
}

absl::Status EventList::Add(std::string_view attributes, std::string_view ids) {
  if (events_.size() == kMaxEvents) return OverLimit(kMaxEvents, "events");
  if (by_id_.size() + ids.size() / 8 > kMaxEventIds) return OverLimit(kMaxEventIds, "event IDs");
  Event& event = events_.emplace_back();
  attributes.copy(reinterpret_cast<char*>(&event.attributes), sizeof event.attributes);
  if (event.attributes.type != PERF_TYPE_SOFTWARE ||
      event.attributes.config != PERF_COUNT_SW_DUMMY) {
    event.index = indexed_++;
  }
  event.name = early_names_[events_.size() - 1];
  for (FieldReader fields(ids); fields.rest().size() >= 8;) {
    by_id_[fields.Take<std::uint64_t>()] = &event;
  }
  return absl::OkStatus();
}

void EventList::NameById(std::uint64_t id, std::string_view name) {
  const auto known = by_id_.find(id);
  if (known != by_id_.end()) known->second->name = name.substr(0, kLongestEventName);
}

void EventList::NameByPosition(std::size_t position, std::string_view name) {
  (position < events_.size() ? events_[position].name : early_names_[position]) =
      name.substr(0, kLongestEventName);
}

const Event* EventList::ById(std::uint64_t id) const {
  const auto known = by_id_.find(id);
  return known == by_id_.end() ? nullptr : known->second;
}

// perf makes sure that all events have their ID in the same place.
const Event* EventList::Of(const Record& record) const {
  if (events_.empty()) return nullptr;
  const Event& first = events_.front();
  if (events_.size() == 1) return &first;
  std::uint64_t id = 0;
  if ((first.attributes.sample_type & PERF_SAMPLE_IDENTIFIER) != 0) {
    id = FieldOf(record, first.attributes, 0, 0);
  } else if ((first.attributes.sample_type & PERF_SAMPLE_ID) != 0) {
    id = FieldOf(record, first.attributes, kBeforeSampleId, kAfterTrailingId);
  }
  return id == 0 ? &first : ById(id);
}

std::uint64_t EventList::TimeOf(const Record& record) const {
  const Event* event = Of(record);
  if (event == nullptr || (event->attributes.sample_type & PERF_SAMPLE_TIME) == 0) return 0;
  const std::uint64_t time_ns =
      FieldOf(record, event->attributes, kBeforeSampleTime, kAfterTrailingTime);
  // perf writes -1 for no time, and no clock gets near 146 years.
  return time_ns >> 62 == 0 ? time_ns : 0;
}

}  // namespace stallprof::collect::perf_data
