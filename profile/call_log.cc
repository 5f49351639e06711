#include "profile/call_log.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace stallprof::profile {
namespace {

using recording::RecordType;
using recording::TallyRecord;

constexpr std::array kSums = {&TallyRecord::calls, &TallyRecord::ticks, &TallyRecord::transfers,
                              &TallyRecord::bytes};

template <typename Record>
std::optional<Record> As(RecordType type, std::string_view& body) {
  Record record{};
  return type == Record::kType && recording::Take(body, record) ? std::optional(record)
                                                                : std::nullopt;
}

// Damaged ticks must not make times that overflow when they are added up.
std::int64_t Rounded(double ns) { return std::llround(std::clamp(ns, -1e16, 1e16)); }

}  // namespace

void TickClock::Add(const recording::ClockRecord& reading) {
  if (readings_.empty() ||
      (reading.ticks > readings_.back().ticks && reading.time_ns > readings_.back().time_ns)) {
    readings_.push_back(reading);
  }
}

double TickClock::NsPerTick() const {
  if (readings_.size() < 2) return 1;
  return static_cast<double>(readings_.back().time_ns - readings_.front().time_ns) /
         static_cast<double>(readings_.back().ticks - readings_.front().ticks);
}

std::int64_t TickClock::SpanNs(std::uint64_t ticks) const {
  return Rounded(static_cast<double>(ticks) * NsPerTick());
}

std::uint64_t TickClock::TimeNs(std::uint64_t ticks) const {
  if (readings_.empty()) return ticks;
  const auto after = std::ranges::upper_bound(readings_, ticks, {}, &recording::ClockRecord::ticks);
  const recording::ClockRecord& from = after == readings_.begin() ? *after : *(after - 1);
  const double slope = after == readings_.begin() || after == readings_.end()
                           ? NsPerTick()
                           : static_cast<double>(after->time_ns - from.time_ns) /
                                 static_cast<double>(after->ticks - from.ticks);
  return from.time_ns +
         Rounded(slope * static_cast<double>(static_cast<std::int64_t>(ticks - from.ticks)));
}

void CallLogReader::OnSite(const recording::SiteRecord& record, const recording::CallPath& path) {
  log_.sites[record.id] = {record, {path.frames.begin(), path.frames.end()}};
}

void CallLogReader::OnOther(RecordType type, std::string_view body,
                            std::optional<std::uint32_t> thread) {
  if (type == RecordType::kCall) {
    ++log_.trace_events;
  } else if (const auto tally = As<TallyRecord>(type, body)) {
    OnTally(*tally, thread);
  } else if (const auto open = As<recording::OpenCallRecord>(type, body)) {
    open_calls_[{open->stream, open->scope}] = *open;
  } else if (const auto reading = As<recording::ClockRecord>(type, body)) {
    log_.clock.Add(*reading);
  } else if (const auto object = As<recording::ObjectRecord>(type, body)) {
    log_.objects[static_cast<std::int64_t>(object->id)] = body.substr(0, body.find('\0'));
  } else if (const auto world = As<recording::WorldRecord>(type, body)) {
    log_.world = world;
  } else if (const auto load = As<recording::LoadRecord>(type, body)) {
    log_.loads.push_back(*load);
  } else if (const auto cost = As<recording::TraceCostRecord>(type, body)) {
    log_.trace_cost = cost;
  } else if (const auto topology = As<recording::TopologyRecord>(type, body)) {
    auto& axes = log_.topologies.emplace_back(CallLog::Topology{topology->context}).axes;
    for (recording::TopologyRecord::Axis axis{}; recording::Take(body, axis);) axes.push_back(axis);
  }
}

void CallLogReader::OnTally(const TallyRecord& record, std::optional<std::uint32_t> thread) {
  Totals& totals = totals_[std::bit_cast<std::array<std::uint64_t, 2>>(record.key)];
  totals.latest.key = record.key;
  for (const auto sum : kSums) totals.latest.*sum = std::max(totals.latest.*sum, record.*sum);
  if (record.ends_thread != 0 && thread) Give(totals, record, *thread);
}

void CallLogReader::Give(Totals& totals, const TallyRecord& up_to, std::uint32_t thread) {
  TallyRecord own{.key = up_to.key};
  for (const auto sum : kSums) {
    own.*sum = std::max(up_to.*sum, totals.given.*sum) - totals.given.*sum;
    totals.given.*sum += own.*sum;
  }
  if (own.calls + own.transfers != 0) log_.tallies.push_back({thread, own});
}

void CallLogReader::Finish(const absl::flat_hash_map<std::uint64_t, std::uint32_t>& owners) {
  for (auto& [key, totals] : totals_) {
    const auto owner = owners.find(totals.latest.key.stream);
    if (owner != owners.end()) Give(totals, totals.latest, owner->second);
  }
  for (const auto& [key, record] : open_calls_) {
    const auto owner = owners.find(record.stream);
    if (owner != owners.end() && record.site != 0)
      log_.open_calls.push_back({owner->second, record});
  }
}

}  // namespace stallprof::profile
