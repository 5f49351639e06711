// The tables of timed calls: MPI, OpenMP, I/O and waits. They have rows for each thread, so they
// are no part of the catalog, and only the views that need them read them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "profile/table_schema.h"
#include "recording/call_kind.h"

namespace stallprof::profile {

constexpr std::int64_t kCallsSchema = 5;

struct CallSite {
  std::int64_t kind_id = 0;
  std::string name;     // As in MPI_Send.
  Id path = kNoId;      // It ends in the function that made the call.
  bool nested = false;  // Inside another call, whose time holds this one's.

  recording::CallKind kind() const { return static_cast<recording::CallKind>(kind_id); }
};

// A thread's calls at one site that had the same file, or the same peer, group and size.
struct CallRow {
  Id thread = 0;
  Id site = 0;
  Id object = kNoId;
  std::optional<std::int64_t> peer;  // Or root, in the world communicator.
  std::int64_t group = 0;            // See recording::Transfer.
  std::int64_t direction_id = 0;
  std::int64_t up_to_bytes = 0;  // Of an MPI call: a power of two, or 0.
  std::int64_t calls = 0;
  std::int64_t ns = 0;
  std::int64_t transfers = 0;
  std::int64_t bytes = 0;
  bool unfinished = false;  // The one call that the thread was in at the end.

  recording::Direction direction() const { return static_cast<recording::Direction>(direction_id); }
};

constexpr TableSchema kCallRowsTable{
    "calls",
    "thread_id INTEGER, site_id INTEGER, object_id INTEGER, peer INTEGER, group_key INTEGER, "
    "direction INTEGER, up_to_bytes INTEGER, calls INTEGER, ns INTEGER, transfers INTEGER, "
    "bytes INTEGER, unfinished INTEGER",
    kCallsSchema};

constexpr auto kCallRowFields = [](auto& r) {
  return std::tie(r.thread, r.site, r.object, r.peer, r.group, r.direction_id, r.up_to_bytes,
                  r.calls, r.ns, r.transfers, r.bytes, r.unfinished);
};

// The sum of a thread's calls of one kind, without the nested ones.
struct CallTime {
  Id thread = 0;
  std::int64_t kind_id = 0;
  std::int64_t calls = 0;
  std::int64_t ns = 0;

  recording::CallKind kind() const { return static_cast<recording::CallKind>(kind_id); }
};

// A process's place along one dimension of a Cartesian communicator.
struct TopologyRow {
  Id process = 0;
  std::int64_t context = 0;
  std::int64_t dimension = 0;
  std::int64_t size = 0;
  std::int64_t coordinate = 0;
  bool periodic = false;
};

// A process that has a trace.
struct TraceRow {
  Id process = 0;
  std::int64_t events = 0;
  double event_cost_ns = 0;          // What tracing added to each call; 0 if it was not measured.
  std::int64_t clock_offset_ns = 0;  // What was added to its CLOCK_MONOTONIC to give its times.
};

// As a recording::LoadRecord.
struct LoadRow {
  Id process = 0;
  std::int64_t time_ns = 0;
  std::int64_t cpu_ns = 0;
  std::int64_t resident_bytes = 0;
  std::int64_t minor_faults = 0;
  std::int64_t major_faults = 0;
  std::int64_t free_bytes = 0;
};

constexpr TableSchema kLoadsTable{
    "loads",
    "process_id INTEGER, time_ns INTEGER, cpu_ns INTEGER, resident_bytes INTEGER, "
    "minor_faults INTEGER, major_faults INTEGER, free_bytes INTEGER",
    kCallsSchema};

constexpr auto kLoadFields = [](auto& l) {
  return std::tie(l.process, l.time_ns, l.cpu_ns, l.resident_bytes, l.minor_faults, l.major_faults,
                  l.free_bytes);
};

struct CallLists {
  std::vector<std::string> kinds;
  std::vector<CallSite> sites;
  std::vector<std::string> objects;
  std::vector<CallTime> times;
  std::vector<TopologyRow> topologies;
  std::vector<TraceRow> traces;

  // As ForEachList.
  template <typename Lists, typename Visit>
  static void ForEach(Lists& lists, Visit visit) {
    const auto text = [](auto& row) { return std::tie(row); };
    visit({"call_kinds", "name TEXT", kCallsSchema}, lists.kinds, text);
    visit({"call_objects", "name TEXT", kCallsSchema}, lists.objects, text);
    visit(
        {"call_sites", "kind_id INTEGER, name TEXT, path_id INTEGER, nested INTEGER", kCallsSchema},
        lists.sites, [](auto& s) { return std::tie(s.kind_id, s.name, s.path, s.nested); });
    visit({"call_times", "thread_id INTEGER, kind_id INTEGER, calls INTEGER, ns INTEGER",
           kCallsSchema},
          lists.times, [](auto& t) { return std::tie(t.thread, t.kind_id, t.calls, t.ns); });
    visit({"topologies",
           "process_id INTEGER, context INTEGER, dimension INTEGER, size INTEGER, "
           "coordinate INTEGER, periodic INTEGER",
           kCallsSchema},
          lists.topologies, [](auto& t) {
            return std::tie(t.process, t.context, t.dimension, t.size, t.coordinate, t.periodic);
          });
    visit({"traces",
           "process_id INTEGER, events INTEGER, event_cost_ns REAL, clock_offset_ns INTEGER",
           kCallsSchema},
          lists.traces, [](auto& t) {
            return std::tie(t.process, t.events, t.event_cost_ns, t.clock_offset_ns);
          });
  }
};

// A traced call with one of its links, which recording::Link explains. Stored as a Sample is, in
// blocks of a thread's events in the order in which they ended.
struct TraceEvent {
  std::int64_t time_ns = 0;  // Of its end.
  std::int64_t duration_ns = 0;
  std::int64_t site = 0;
  std::int64_t flags = 0;  // TraceFlags.
  std::int64_t link = 0;   // A LinkKind.
  std::int64_t shape = 0;
  std::int64_t peer = -1;
  std::int64_t tag = 0;
  std::int64_t order = 0;
  std::int64_t context = 0;
  std::int64_t bytes = 0;

  std::int64_t begin_ns() const { return time_ns - duration_ns; }
};

// Few, since a reader holds a block of each thread at once.
constexpr std::size_t kMaxEventsInBlock = 1024;

constexpr TableSchema kTraceBlocksTable{
    "trace_blocks",
    "thread_id INTEGER, first_ns INTEGER, last_ns INTEGER, samples INTEGER, data BLOB",
    kCallsSchema};

}  // namespace stallprof::profile
