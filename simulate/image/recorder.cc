#include "simulate/image/recorder.h"

#include <fmt/format.h>

#include <numeric>

#include "collect/clocks.h"

namespace stallprof::simulate {
namespace {

using recording::ExactCountsRecord;
using Quantity = EventSource::Quantity;

std::uint64_t CountOf(const EventSource& source, const Machine& machine, const Fate& fate) {
  const Traffic::AtLevel& at = fate.traffic.levels[source.level];
  switch (source.quantity) {
    case Quantity::kAccesses:
      return fate.accesses;
    case Quantity::kMoved:
      return fate.moved;
    case Quantity::kMemtime: {
      const auto cycles = MemtimeOf(machine, fate.accesses, fate.traffic);
      return std::reduce(cycles.begin(), cycles.end());
    }
    case Quantity::kLevelAccesses:
      return at.accesses;
    case Quantity::kMisses:
      return at.misses;
    case Quantity::kColdMisses:
      return at.cold_misses;
    case Quantity::kLevelMemtime:
      return MemtimeOf(machine, fate.accesses, fate.traffic)[source.level];
    case Quantity::kWritebacks:
      return at.writebacks;
    case Quantity::kPrefetches:
      return at.prefetches;
    default:
      return 0;
  }
}

}  // namespace

Recorder::Recorder(const Plan& plan, Board& board, const std::filesystem::path& launch_path,
                   std::uint32_t pid, std::uint32_t parent_pid, std::uint32_t forked_from)
    : plan_(plan), board_(board), serial_(++board.header.last_serial) {
  absl::StatusOr<recording::FileWriter> file =
      recording::FileWriter::Create(recording::ProcessPath(launch_path, serial_));
  if (!file.ok()) {
    Fail(file.status());
    return;
  }
  file_ = *std::move(file);
  Add(recording::ProcessStartRecord{collect::MonotonicNow(), pid, parent_pid, serial_,
                                    forked_from});
  Flush();
}

void Recorder::Fail(const absl::Status& status) {
  board_.Warn(
      fmt::format("the counts are incomplete: {}.\nFree some space, or choose another place "
                  "with -o.",
                  std::string(status.message())));
  file_.reset();
}

void Recorder::Flush() {
  if (file_ && !chunk_.empty()) {
    if (const absl::Status wrote = file_->Append(chunk_); !wrote.ok()) Fail(wrote);
  }
  chunk_.clear();
}

template <typename Record>
void Recorder::Add(const Record& record, std::string_view tail) {
  recording::AppendRecord(chunk_, record, tail);
  if (chunk_.size() > recording::kMaxChunkBytes / 16) Flush();
}

void Recorder::AddLists(const Code& code, const Callers& callers, DataList& data) {
  for (; modules_ < code.modules().size(); ++modules_) {
    Add(code.modules()[modules_].record, code.modules()[modules_].path);
  }
  for (; callers_ < callers.records().size(); ++callers_) Add(callers.records()[callers_]);
  for (DataList::Id id = 1; id < data.all().size(); ++id) {
    Data& each = data[id];
    if (!std::exchange(each.is_changed, false) && id < data_) continue;
    recording::DataRecord record = each.record;
    if (each.bytes_by_caller.empty()) Add(record, each.text + '\0' + each.file + '\0');
    for (const auto& [caller, bytes] : each.bytes_by_caller) {
      record.place = caller;
      record.detail = bytes;
      Add(record);
    }
  }
  data_ = data.all().size();
}

template <typename CountOf>
void Recorder::AddCounts(Place place, Frame frame, std::uint32_t data, CountOf count_of) {
  counts_.clear();
  for (std::uint64_t event = 0; event < plan_.sources.size(); ++event) {
    const std::uint64_t count = count_of(plan_.sources[event]);
    if (count != 0) counts_ += recording::BytesOf(event << ExactCountsRecord::kCountBits | count);
  }
  if (counts_.empty()) return;
  if (std::exchange(region_, place.region) != place.region) {
    Add(recording::RegionMarkRecord{place.region});
  }
  Add(ExactCountsRecord{now_ns_, frame, place.path, data}, counts_);
}

// Without lines nothing tells a segment's instructions apart, so they share a record.
void Recorder::AddInstructions(const Tallies::Visit& visit) {
  const std::vector<Segment::Instruction>& instructions = visit.segment->instructions;
  std::uint64_t runs = 0;
  std::uint64_t flips = 0;
  for (std::size_t i = 0; i < instructions.size(); ++i) {
    const std::uint64_t own = visit.runs + (visit.single_runs ? visit.single_runs[i] : 0);
    runs += instructions[i].is_counted ? own : 0;
    flips += own * instructions[i].flops;
    if (!visit.segment->has_lines && i + 1 < instructions.size()) continue;
    AddCounts(visit.place, instructions[i].frame, ExactCountsRecord::kNoData,
              [&](const EventSource& source) {
                return source.quantity == Quantity::kInstructions ? runs
                       : source.quantity == Quantity::kFlips      ? flips
                                                                  : 0;
              });
    runs = flips = 0;
  }
}

void Recorder::AddAccesses(const Tallies::Row& row) {
  const Segment::Access& access = row.visit->segment->accesses[row.access];
  const Fate baseline{row.count, 0, row.fates ? row.fates[0].traffic : Traffic{}};
  AddCounts(row.visit->place, row.frame, row.data, [&](const EventSource& source) -> std::uint64_t {
    if (source.quantity < Quantity::kAccesses) return 0;
    if (!(access.is_store ? source.has_stores : source.has_loads)) return 0;
    return CountOf(source, plan_.MachineOf(source.number),
                   source.number == 0 ? baseline : row.fates[source.number]);
  });
}

void Recorder::AddThread(Thread& thread, const std::string& name, bool has_ended) {
  now_ns_ = collect::MonotonicNow();
  const bool is_new = thread.stream == 0;
  if (is_new) thread.stream = ++streams_;
  Add(recording::StreamRecord{thread.stream});
  if (is_new) {
    Add(recording::ThreadStartRecord{thread.start_ns, thread.tid, thread.stack.start,
                                     thread.stack.end});
  }
  for (Regions::Region& region : thread.regions.all()) {
    region.record.tid = static_cast<std::uint32_t>(thread.tid);
    region.record.thread_start_ns = thread.start_ns;
    if (region.record.id != 0) Add(region.record, region.name);
  }
  region_.reset();
  thread.tallies.Settle();
  for (const Tallies::Visit& visit : thread.tallies.visits()) {
    if (visit.runs != 0 || visit.single_runs) AddInstructions(visit);
  }
  for (const Tallies::Row& row : thread.tallies.rows()) {
    if (row.count != 0) AddAccesses(row);
  }
  for (const auto& firing : thread.tallies.firings()) {
    const auto& [path, region, frame, data, probe] = firing.first;
    AddCounts({path, region}, frame, data, [&firing, own = probe](const EventSource& source) {
      return source.quantity == Quantity::kProbe && source.number == own ? firing.second : 0;
    });
  }
  thread.tallies.Clear();
  recording::ThreadClockRecord clock{now_ns_, static_cast<std::uint32_t>(thread.tid), has_ended};
  name.copy(clock.name.data(), clock.name.size() - 1);
  Add(clock);
  if (has_ended && thread.regions.is_over_limit()) {
    Add(recording::LossRecord{recording::LossRecord::kRegionLimit, 0, 1});
  }
}

void Recorder::AddEnd() { Add(recording::ProcessEndRecord{collect::MonotonicNow()}); }

}  // namespace stallprof::simulate
