#include "sampler/trace.h"

#include "sampler/thread.h"

namespace stallprof::sampler {
namespace {

using recording::LossRecord;

void Stop(RingAccess& ring, LossRecord::Cause cause) {
  if (process.segment->trace_stopped.exchange(1) == 0) ring.Write(LossRecord{cause, 0, 1});
}

bool Renew(std::uint64_t& allowance_bytes) {
  constexpr std::uint64_t kStepBytes = 4096;
  if (process.segment->trace_bytes.fetch_add(kStepBytes) >= process.config.trace_limit_bytes) {
    return false;
  }
  allowance_bytes += kStepBytes;
  return true;
}

}  // namespace

[[gnu::flatten]] void WriteTraceEvent(ThreadState& state, std::uint64_t& allowance_bytes,
                                      const recording::CallRecord& record,
                                      const recording::Link* link) {
  RingAccess ring(state);
  if (!ring) return;
  const std::size_t link_bytes = link == nullptr ? 0 : sizeof *link;
  const std::size_t bytes = sizeof(recording::RecordHeader) + sizeof record + link_bytes;
  if (allowance_bytes < bytes && !Renew(allowance_bytes)) return Stop(ring, LossRecord::kTraceFull);
  allowance_bytes -= bytes;
  if (ring.WriteWords(record, link, link_bytes)) return;
  std::uint64_t patience_ns = 2'000'000'000;
  ring.AwaitRoom(patience_ns);
  if (!ring.WriteWords(record, link, link_bytes)) Stop(ring, LossRecord::kTraceOverrun);
}

}  // namespace stallprof::sampler
