#include "profile/trace_packer.h"

#include "profile/sample_codec.h"

namespace stallprof::profile {

void TracePacker::OnOther(recording::RecordType type, std::string_view body) {
  recording::CallRecord call{};
  const std::optional<std::uint32_t> owner = thread();
  if (type != call.kType || !owner || !recording::Take(body, call)) return;
  const auto site = calls_.sites.find(call.site);
  if (site == calls_.sites.end()) return;
  recording::Link link;
  recording::Take(body, link);
  const auto region = calls_.region_sites.find(std::pair(call.site, link.context));
  if (region != calls_.region_sites.end()) link = {};
  const std::uint64_t end_ns = clock_.TimeNs(call.begin_ticks + call.ticks);
  std::vector<TraceEvent>& events = waiting_[*owner];
  events.push_back({static_cast<std::int64_t>(end_ns + clock_offset_ns_),
                    static_cast<std::int64_t>(end_ns - clock_.TimeNs(call.begin_ticks)),
                    region != calls_.region_sites.end() ? region->second : site->second, call.flags,
                    static_cast<std::int64_t>(link.kind), static_cast<std::int64_t>(link.shape),
                    link.peer, link.tag, link.order, static_cast<std::int64_t>(link.context),
                    static_cast<std::int64_t>(link.bytes)});
  if (events.size() == kMaxEventsInBlock) Flush(*owner, events);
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
