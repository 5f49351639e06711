// What one image recorded of its timed calls, but for their trace.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "recording/call_records.h"
#include "recording/decoder.h"

namespace stallprof::profile {

// From ticks to CLOCK_MONOTONIC, along straight lines between the launcher's readings.
class TickClock {
 public:
  void Add(const recording::ClockRecord& reading);

  std::uint64_t TimeNs(std::uint64_t ticks) const;
  std::int64_t SpanNs(std::uint64_t ticks) const;
  std::uint64_t last_ns() const { return readings_.empty() ? 0 : readings_.back().time_ns; }

 private:
  double NsPerTick() const;

  std::vector<recording::ClockRecord> readings_;  // Rising by both clocks.
};

struct CallLog {
  struct Site {
    recording::SiteRecord record;
    std::vector<recording::Frame> frames;  // Outermost first.
  };

  // Threads are indices into ProcessLog::threads.
  struct Tally {
    std::uint32_t thread;
    recording::TallyRecord totals;  // Of this thread alone.
  };
  struct OpenCall {
    std::uint32_t thread;
    recording::OpenCallRecord record;
  };
  struct Topology {
    std::uint64_t context;
    std::vector<recording::TopologyRecord::Axis> axes;
  };

  TickClock clock;
  std::map<std::uint32_t, Site> sites;  // By id.
  absl::flat_hash_map<std::int64_t, std::string> objects;
  std::vector<Tally> tallies;
  std::vector<OpenCall> open_calls;
  std::optional<recording::WorldRecord> world;
  std::vector<Topology> topologies;
  std::vector<recording::LoadRecord> loads;
  std::optional<recording::TraceCostRecord> trace_cost;
  std::uint64_t trace_events = 0;
};

class CallLogReader {
 public:
  explicit CallLogReader(CallLog& log) : log_(log) {}

  void OnSite(const recording::SiteRecord& record, const recording::CallPath& path);
  // `thread` owns the stream that records are coming from.
  void OnOther(recording::RecordType type, std::string_view body,
               std::optional<std::uint32_t> thread);
  // Gives what is on the boards to the last thread of each stream.
  void Finish(const absl::flat_hash_map<std::uint64_t, std::uint32_t>& owners);

 private:
  struct Totals {
    recording::TallyRecord latest{};
    recording::TallyRecord given{};  // To the threads before.
  };

  void OnTally(const recording::TallyRecord& record, std::optional<std::uint32_t> thread);
  void Give(Totals& totals, const recording::TallyRecord& up_to, std::uint32_t thread);

  CallLog& log_;
  std::map<std::array<std::uint64_t, 2>, Totals> totals_;  // By key.
  std::map<std::pair<std::uint16_t, std::uint16_t>, recording::OpenCallRecord> open_calls_;
};

}  // namespace stallprof::profile
