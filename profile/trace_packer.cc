#include "profile/trace_packer.h"

#include <algorithm>

#include "profile/sample_codec.h"

namespace stallprof::profile {

void TracePacker::OnOther(recording::RecordType type, std::string_view body) {
  recording::CallRecord call{};
  const std::optional<std::uint32_t> owner = thread();
  if (type != call.kType || !owner || !recording::Take(body, call)) return;
  recording::Link link;
  recording::Take(body, link);
  Add(*owner, clock_.TimeNs(call.begin_ticks), clock_.TimeNs(call.begin_ticks + call.ticks), call,
      link);
}

void TracePacker::AddLastWaits(const ProcessLog& log) {
  const bool is_cut = std::ranges::any_of(log.losses, [](const recording::LossRecord& loss) {
    return loss.cause == loss.kTraceFull || loss.cause == loss.kTraceOverrun;
  });
  for (const auto& [thread, open] : log.calls.open_calls) {
    if (is_cut || !open.HasEnded() || open.context == 0) continue;
    const std::uint64_t until_ns = clock_.TimeNs(open.until_ticks);
    Add(thread, clock_.TimeNs(open.since_ticks), until_ns, {.site = open.site},
        {.kind = recording::LinkKind::kTeamBarrier,
         .peer = static_cast<std::int32_t>(open.group % recording::kTeamNumbers),
         .tag = open.tag,
         .order = open.order,
         .context = open.context});
    Add(thread, until_ns, std::max(log.last_seen_ns, until_ns), {.site = open.next_site}, {});
  }
}

void TracePacker::Add(std::uint32_t thread, std::uint64_t begin_ns, std::uint64_t end_ns,
                      const recording::CallRecord& call, recording::Link link) {
  const auto site = calls_.sites.find(call.site);
  if (site == calls_.sites.end()) return;
  const auto region = calls_.region_sites.find(std::pair(call.site, link.context));
  const bool is_region = region != calls_.region_sites.end();
  if (is_region) link = {};
  if (recording::NamesFile(link.kind)) {
    const auto file = calls_.objects.find(link.peer);
    link.peer =
        file == calls_.objects.end() ? recording::kNoObject : static_cast<int>(file->second);
  }
  std::vector<TraceEvent>& events = waiting_[thread];
  events.push_back({static_cast<std::int64_t>(end_ns + clock_offset_ns_),
                    static_cast<std::int64_t>(end_ns - begin_ns),
                    is_region ? region->second : site->second, call.flags,
                    static_cast<std::int64_t>(link.kind), static_cast<std::int64_t>(link.shape),
                    link.peer, link.tag, link.order, static_cast<std::int64_t>(link.context),
                    static_cast<std::int64_t>(link.bytes)});
  if (events.size() == kMaxEventsInBlock) Flush(thread, events);
}

void TracePacker::Flush(std::uint32_t thread, std::vector<TraceEvent>& events) {
  if (events.empty()) return;
  blocks_.push_back({first_thread_ + thread, events.front().time_ns, events.back().time_ns,
                     std::ssize(events), Blob{EncodeSamples<TraceEvent>(events)}});
  events.clear();
}

std::vector<PackedSamples::Block> TracePacker::Finish() {
  for (auto& [thread, events] : waiting_) Flush(thread, events);
  return std::move(blocks_);
}

}  // namespace stallprof::profile
