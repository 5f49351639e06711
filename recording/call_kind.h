// The kinds of timed calls and of the links between them. Recordings and profiles store these
// numbers: add to each list at its end.
#pragma once

#include <array>
#include <cstdint>

namespace stallprof::recording {

enum class CallKind : std::uint8_t {
  kNone,
  kPointToPoint,
  kCompletion,  // MPI_Wait, MPI_Test and their like.
  kCollective,
  kOneSided,
  kOneSidedSync,
  kMpiIo,
  kMpiStartAndEnd,
  kMpiOther,
  kParallelRegion,  // In the thread that opened it.
  kRegionShare,     // One thread's part of a parallel region.
  kOpenMpBarrier,
  kOpenMpLock,
  kOpenMpCritical,
  kOpenMpOther,  // Waiting for tasks, or for a turn in an ordered loop.
  kOpenMpIdle,   // A worker between regions.
  kIo,
  kLock,
  kCondition,  // Waiting for another thread or process, or for an event.
  kSleep,
  kUserRegion,
  kFortranStatement,  // Its group is the unit.
};

inline constexpr std::array kCallKindNames = {"none",         "point_to_point",
                                              "completion",   "collective",
                                              "one_sided",    "one_sided_sync",
                                              "mpi_io",       "mpi_start_and_end",
                                              "mpi_other",    "parallel_region",
                                              "region_share", "openmp_barrier",
                                              "openmp_lock",  "openmp_critical",
                                              "openmp_other", "openmp_idle",
                                              "io",           "lock",
                                              "condition",    "sleep",
                                              "user_region",  "fortran_statement"};

constexpr bool IsMpi(CallKind kind) {
  return kind >= CallKind::kPointToPoint && kind <= CallKind::kMpiOther;
}

constexpr bool IsOpenMpWait(CallKind kind) {
  return kind >= CallKind::kOpenMpBarrier && kind <= CallKind::kOpenMpIdle;
}

constexpr bool IsIo(CallKind kind) {
  return kind == CallKind::kIo || kind == CallKind::kFortranStatement;
}

constexpr bool IsBlocking(CallKind kind) {
  return kind >= CallKind::kLock && kind <= CallKind::kSleep;
}

constexpr bool IsOpenMp(CallKind kind) {
  return kind >= CallKind::kParallelRegion && kind <= CallKind::kOpenMpIdle;
}

// A scope holds the program's own code, so calls inside it are not nested ones.
constexpr bool IsScope(CallKind kind) {
  return kind == CallKind::kParallelRegion || kind == CallKind::kRegionShare ||
         kind == CallKind::kUserRegion || kind == CallKind::kFortranStatement;
}

enum class Direction : std::uint8_t { kNone, kOut, kIn };

// A process numbers its sends and receives by `order` as it starts them. One call can do both
// halves, as MPI_Send and MPI_Recv do; then its first link is left out or stands for both.
enum class LinkKind : std::uint8_t {
  kNone,
  kSend,          // Started and finished: peer, tag, context, bytes, order.
  kSendStart,     // Likewise, but only started.
  kSendEnd,       // order
  kReceive,       // Started and finished: peer, tag, context, bytes, order.
  kReceiveStart,  // peer and tag, either -1 for any; context, order.
  kReceiveEnd,    // As kReceive.
  kCancel,        // Ends a send or a receive that moved nothing: order.
  kProbe,         // It found a message, and left it: peer, tag, context.
  // `order` counts the collectives of a context, `tag` is its number of members, `peer` the root.
  kCollective,       // shape, bytes
  kCollectiveStart,  // Likewise.
  kCollectiveEnd,    // Likewise.
  // One-sided epochs, on a window's context, with a link for each `peer` of the group.
  kExposeStart,  // MPI_Win_post
  kExposeEnd,    // MPI_Win_wait
  kAccessStart,  // MPI_Win_start
  kAccessEnd,    // MPI_Win_complete
  kAccess,       // A put, get or accumulate: peer, bytes.
  // Of a window at `peer` (-1 for all), with `tag` 1 if the lock is shared; or in a call that is
  // not MPI's, of a lock that `context` names within the process.
  kAcquire,
  kRelease,
  // Within a process, `context` names one run of a parallel region, and `tag` is its team's size.
  kFork,         // Of a kParallelRegion.
  kShare,        // Of a kRegionShare; `peer` is the thread's number in the team.
  kTeamBarrier,  // `order` counts the team's barriers.
  // Of I/O: `peer` is the file, as a Transfer's object in a recording and by its id in a profile.
  kFile,
  kFileRead,     // bytes
  kFileWritten,  // bytes
};

constexpr bool NamesFile(LinkKind kind) {
  return kind >= LinkKind::kFile && kind <= LinkKind::kFileWritten;
}

// Who must wait for whom in a collective.
enum class Shape : std::uint8_t {
  kNone,  // No one need, or it is not known who.
  kBarrier,
  kAllToAll,
  kOneToAll,
  kAllToOne,
  kFence,  // Making, freeing or fencing a window.
};

enum TraceFlag : std::uint32_t {
  kContinues = 1,    // A further link of the call before.
  kWhilePaused = 2,  // Kept only so that the links around it still match.
  kPolled = 4,       // It begins where a run of calls that found nothing began.
};

}  // namespace stallprof::recording
