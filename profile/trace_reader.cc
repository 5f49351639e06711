#include "profile/trace_reader.h"

#include <algorithm>

#include "profile/sample_codec.h"

namespace stallprof::profile {
namespace {

using recording::LinkKind;

recording::Link LinkOf(const TraceEvent& event) {
  return {.kind = static_cast<LinkKind>(event.link),
          .shape = static_cast<recording::Shape>(event.shape),
          .peer = static_cast<std::int32_t>(event.peer),
          .tag = static_cast<std::int32_t>(event.tag),
          .order = static_cast<std::uint32_t>(event.order),
          .context = static_cast<std::uint64_t>(event.context),
          .bytes = static_cast<std::uint64_t>(event.bytes)};
}

bool Continues(const TraceEvent& event, const TracedCall& call) {
  return (event.flags & recording::kContinues) != 0 && event.site == call.site &&
         event.time_ns == call.end_ns;
}

}  // namespace

TraceReader::TraceReader(const Profile& profile, const CallLists& lists)
    : profile_(profile), lists_(lists), cursors_(profile.catalog().threads.size()) {
  if (lists.traces.empty()) return;
  next_block_.emplace(profile.database(),
                      "SELECT id, samples, data FROM trace_blocks WHERE thread_id = ? AND id > ? "
                      "ORDER BY id LIMIT 1");
  Statement select(profile.database(), "SELECT DISTINCT thread_id FROM trace_blocks ORDER BY 1");
  for (std::int64_t thread = 0; select.Next(thread);) {
    is_damaged_ |= !IsIn(thread, cursors_);
    if (!is_damaged_) threads_.push_back(static_cast<Id>(thread));
  }
}

bool TraceReader::IsSound(const TraceEvent& event) const {
  const auto is_byte = [](std::int64_t value) { return value >= 0 && value <= 0xff; };
  return IsIn(event.site, lists_.sites) && is_byte(event.link) && is_byte(event.shape) &&
         event.time_ns > -kLatestTraceNs && event.time_ns < kLatestTraceNs &&
         event.duration_ns > -kLatestTraceNs / 8 && event.duration_ns < kLatestTraceNs / 8;
}

const TraceEvent* TraceReader::Peek(Id thread, Cursor& cursor) {
  if (is_damaged_ || !next_block_) return nullptr;
  if (cursor.next < cursor.events.size()) return &cursor.events[cursor.next];
  cursor = {cursor.block};
  std::int64_t count = 0;
  Blob packed;
  next_block_->Bind(thread, cursor.block);
  bool found = false;
  while (next_block_->Next(cursor.block, count, packed)) found = true;
  if (!found) return nullptr;
  std::optional<std::vector<TraceEvent>> events = DecodeSamples<TraceEvent>(packed.bytes, count);
  is_damaged_ = !events || events->empty() ||
                !std::ranges::all_of(*events, [this](const auto& event) { return IsSound(event); });
  if (is_damaged_) return nullptr;
  cursor.events = *std::move(events);
  return cursor.events.data();
}

bool TraceReader::Next(Id thread, TracedCall& call) {
  Cursor& cursor = cursors_[thread];
  const TraceEvent* event = Peek(thread, cursor);
  if (event == nullptr) return false;
  call.thread = thread;
  call.site = static_cast<Id>(event->site);
  call.begin_ns = std::min(event->begin_ns(), event->time_ns);
  call.end_ns = event->time_ns;
  call.flags = static_cast<std::uint32_t>(event->flags) & ~std::uint32_t{recording::kContinues};
  call.links.clear();
  do {
    if (event->link != 0) call.links.push_back(LinkOf(*event));
    ++cursor.next;
    event = Peek(thread, cursor);
  } while (event != nullptr && Continues(*event, call));
  return true;
}

absl::Status TraceReader::status() const {
  absl::Status read = profile_.ReadStatus();
  return read.ok() && is_damaged_ ? profile_.Damaged("a block of its trace is damaged") : read;
}

}  // namespace stallprof::profile
