// A pass over a recording that packs its trace into blocks. It touches no catalog, so images can be
// read side by side.
#pragma once

#include <map>
#include <vector>

#include "profile/call_table.h"

namespace stallprof::profile {

class TracePacker : public ThreadFollower {
 public:
  TracePacker(const TickClock& clock, const ImageCalls& calls, std::int64_t clock_offset_ns,
              Id first_thread)
      : clock_(clock),
        calls_(calls),
        clock_offset_ns_(clock_offset_ns),
        first_thread_(first_thread) {}

  void OnOther(recording::RecordType type, std::string_view body) override;

  // After the pass: the barrier and the idle time in which each OpenMP worker was left.
  void AddLastWaits(const ProcessLog& log);

  std::vector<PackedSamples::Block> Finish();

 private:
  void Add(std::uint32_t thread, std::uint64_t begin_ns, std::uint64_t end_ns,
           const recording::CallRecord& call, recording::Link link);
  void Flush(std::uint32_t thread, std::vector<TraceEvent>& events);

  const TickClock& clock_;
  const ImageCalls& calls_;
  std::int64_t clock_offset_ns_;
  Id first_thread_;
  std::map<std::uint32_t, std::vector<TraceEvent>> waiting_;
  std::vector<PackedSamples::Block> blocks_;
};

}  // namespace stallprof::profile
