// The records of timed calls: MPI, OpenMP, I/O and waits. As in records.h, never move a field or
// give a number a new meaning. Times are in ticks, which ClockRecords tie to CLOCK_MONOTONIC.
#pragma once

#include <array>
#include <cstdint>

#include "recording/call_kind.h"
#include "recording/records.h"

namespace stallprof::recording {

// From the launcher, in each chunk: one instant by both clocks.
struct ClockRecord {
  static constexpr RecordType kType = RecordType::kClock;
  std::uint64_t time_ns;
  std::uint64_t ticks;
};

// From the launcher: how long a thread has been ready to run but had no core, so far.
struct QueueRecord {
  static constexpr RecordType kType = RecordType::kQueue;
  std::uint64_t tid;
  std::uint64_t waited_ns;
};

// From the launcher of a traced run. Times and faults are the process's totals so far.
struct LoadRecord {
  static constexpr RecordType kType = RecordType::kLoad;
  std::uint64_t time_ns;
  std::uint64_t cpu_ns;
  std::uint64_t resident_bytes;
  std::uint64_t minor_faults;
  std::uint64_t major_faults;
  std::uint64_t free_bytes;  // That the host could still give out.
};

struct Operation {
  CallKind kind;
  std::array<char, 39> name;  // Ends in a zero.
};

// One operation, reached by one call path. Followed by frames.
struct SiteRecord {
  static constexpr RecordType kType = RecordType::kSite;
  std::uint32_t id;         // From 1, within the image.
  std::uint32_t is_nested;  // Inside another call, whose time holds this one's.
  Operation operation;
  PathDelta path;
};

// What calls of I/O refer to. Followed by its name, padded with zeros.
struct ObjectRecord {
  static constexpr RecordType kType = RecordType::kObject;
  std::uint64_t id;  // Within the image.
};

constexpr std::int32_t kNoObject = -1;

// What a call moved, or else just what it was about.
struct Transfer {
  // Of an MPI call, the peer or root in the world communicator; of another, an ObjectRecord's id.
  std::int32_t object = kNoObject;
  // Of an MPI call, a Group or a hash of who may take part; of another, a number of its own choice.
  std::uint32_t group = 0;
  Direction direction = Direction::kNone;
  std::uint64_t bytes = 0;
  std::uint64_t count = 1;  // Of transfers, if it has a direction. Together they moved `bytes`.
};

enum Group : std::uint32_t { kNoGroup = 0, kWorld = 1, kAnySource = 2, kFirstHashedGroup = 3 };

// Tallies and open calls are kept on boards whose slots any thread of an image may claim.
constexpr std::size_t kSlotBytes = 64;

// Totals of one stream so far, over all the threads that had it. Those with one key replace each
// other. When a thread ends, those that it changed are also written to its stream.
struct TallyRecord {
  static constexpr RecordType kType = RecordType::kTally;
  struct Key {
    std::uint32_t site;
    std::int32_t object;
    std::uint32_t group;
    Direction direction;
    std::uint8_t size_class;  // Of an MPI call: 0 for no bytes, or n for up to 2^(n-1).
    std::uint16_t stream;

    bool operator==(const Key&) const = default;
  };
  std::uint32_t serial;  // Of the image. Without it, the slot holds whatever was there before.
  std::uint32_t ends_thread;
  Key key;
  std::uint64_t calls;
  std::uint64_t ticks;
  std::uint64_t transfers;
  std::uint64_t bytes;
};

// Of an OpenMP call, a Transfer's group is 0 outside regions. Inside, it joins the id of the site
// that opened the innermost one to the thread's number in the team.
constexpr std::uint32_t kTeamNumbers = 1024;

// The operations of OpenMP that readers tell from others of their kind.
constexpr Operation kNestedRegion{CallKind::kParallelRegion, {"omp parallel (nested)"}};
constexpr Operation kLastBarrier{CallKind::kOpenMpBarrier, {"omp end parallel"}};

// The outermost call that the stream's thread is in, or a scope that it is in. The last record of a
// stream and scope counts.
struct OpenCallRecord {
  static constexpr RecordType kType = RecordType::kOpenCall;
  std::uint32_t serial;
  std::uint16_t stream;
  std::uint16_t scope;  // 0 for a call.
  std::uint32_t site;   // 0 for none.
  std::int32_t object;
  std::uint64_t since_ticks;
  std::uint32_t group;

  // A worker does not see the barrier at the end of its region end, so the thread that opened the
  // region writes the time here. If that is after `since_ticks`, a call at `next_site` then began.
  std::uint32_t next_site;
  std::uint64_t until_ticks;
  std::uint64_t context;  // Of the barrier's link, as are the next two; 0 if it is not traced.
  std::uint32_t order;
  std::int32_t tag;

  bool HasEnded() const { return next_site != 0 && until_ticks > since_ticks; }
};

static_assert(sizeof(RecordHeader) + sizeof(TallyRecord) == kSlotBytes);
static_assert(sizeof(RecordHeader) + sizeof(OpenCallRecord) == kSlotBytes);

constexpr std::uint64_t kWorldContext = 1;  // Of MPI_COMM_WORLD.

// What ties a traced call to those of other threads. LinkKind says which fields count.
struct Link {
  LinkKind kind = LinkKind::kNone;
  Shape shape = Shape::kNone;
  std::uint16_t unused = 0;
  std::int32_t peer = kNoObject;  // In the world communicator.
  std::int32_t tag = 0;
  std::uint32_t order = 0;
  std::uint64_t context = 0;  // The same in all who share a communicator, window, team or lock.
  std::uint64_t bytes = 0;
};

// One call of a trace, written when it ends. Followed by a Link if it has one; a call with several
// has a record for each.
struct CallRecord {
  static constexpr RecordType kType = RecordType::kCall;
  std::uint64_t begin_ticks;
  std::uint64_t ticks;
  std::uint32_t site;
  std::uint32_t flags;  // TraceFlags.
};

// The image has joined an MPI job.
struct WorldRecord {
  static constexpr RecordType kType = RecordType::kWorld;
  std::int32_t rank;
  std::int32_t ranks;
};

// This process's place in a Cartesian communicator. Followed by an Axis for each dimension.
struct TopologyRecord {
  static constexpr RecordType kType = RecordType::kTopology;
  struct Axis {
    std::int32_t size;
    std::int32_t coordinate;
    std::int64_t is_periodic;
  };
  std::uint64_t context;
};

// What tracing adds to a call, as measured at start-up.
struct TraceCostRecord {
  static constexpr RecordType kType = RecordType::kTraceCost;
  std::uint64_t ticks;
  std::uint64_t calls;  // That took them together.
};

}  // namespace stallprof::recording
