// Follows one thread through OpenMP's regions, barriers, locks and tasks, whichever runtime tells
// of them. For hooks, never for a signal handler.
//
//   the opener:  BeginRegion  BeginShare ... Arrive  EndShare  EndRegion
//   a worker:                 BeginShare ... Arrive
//
// Neither runtime tells a worker when the barrier that ends its region is over. So the opener's
// EndShare writes that time to each worker's open record, and the worker splits its wait into
// barrier and idle time at its next share. If none comes, the profile's builder does.
#pragma once

#include <array>
#include <cstdint>

#include "recording/call_records.h"
#include "sampler/sites.h"
#include "sampler/thread.h"

namespace stallprof::sampler {

// What the members of a team read. It is valid until its region ends.
struct alignas(64) Team {
  // For libgomp, which is handed the team as the data of the region's body.
  void* first_word;
  void (*body)(void*);
  void* data;

  const Origin* origin;
  const void* leaf;  // Ends the path of a share, as a Query's caller does.
  const void* return_address;
  std::uint64_t context;
  std::uint32_t group;  // Of thread 0.
  bool is_paused;
  bool is_split;  // The program ends it by a call of its own to libgomp.

  // Each worker's ThreadState::index, plus 1.
  alignas(64) std::array<std::uint16_t, recording::kTeamNumbers> members;
};

// Lives in zeroed memory, and passes on with its thread state.
class OpenMpThread {
 public:
  // Null if the calling thread is not sampled.
  static OpenMpThread* Current() {
    ThreadState* state = current_thread;
    if (state == nullptr || !IsSampling()) return nullptr;
    return state->openmp != nullptr ? state->openmp : Make(*state);
  }

  // `body` is null if it is not known. Null if the region is not followed; it must still be ended.
  Team* BeginRegion(const void* return_address, void (*body)(void*));
  void EndRegion();
  Team* OwnTeam();  // Of the innermost region, if this thread opened it and it is followed.

  // A worker's team is null if its region is not followed.
  void BeginShare(Team* team, int number, int size);
  // At the barrier that ends the innermost region.
  void Arrive();
  void UndoArrival();
  void EndShare();
  // Of the call that opened the innermost region.
  const void* region_return_address() const { return levels_[depth_].return_address; }

  // False if the wait is not timed, and then it need not be ended.
  bool BeginWait(const recording::Operation& operation, const void* caller);
  void EndWait(std::uint64_t lock = 0);  // With the lock that it has acquired, if any.
  void DropWait();
  // A whole wait for a lock, or with kRelease the moment at which one is given up.
  void AddLockCall(const recording::Operation& operation, const void* caller,
                   std::uint64_t begin_ticks, recording::LinkKind kind, std::uint64_t lock);

  // A task that a thread runs while it waits is work. Resume takes what Suspend returned.
  Site* SuspendWait();
  void ResumeWait(Site* wait);
  // Returns the earlier value.
  bool SetInTask(bool is_in_task) { return std::exchange(levels_[depth_].is_in_task, is_in_task); }

  // When the thread ends.
  void Finish();

 private:
  static constexpr std::size_t kMostLevels = 48;

  struct Span {
    Site* site;  // Null if none is in progress.
    std::uint64_t begin_ticks;
    bool is_paused;
  };

  struct Scope : Span {
    recording::OpenCallRecord* record;
  };

  // A region that the thread is in. The first level stands for none.
  struct Level {
    Scope region;
    Scope share;
    Span wait;
    Site* share_site;
    Site* last_barrier;  // Once the thread has arrived there.
    const Origin* origin;
    const void* leaf;
    const void* return_address;
    std::uint64_t context;
    std::uint32_t group;
    std::uint32_t barriers;
    int number;
    int size;
    bool is_paused;
    bool is_in_task;
    Team team;
  };

  static OpenMpThread* Make(ThreadState& state);

  Site* FindCallSite(const recording::Operation& operation, const void* caller);
  Site* FindLevelSite(const recording::Operation& operation);
  void Enter(const Team& team, int number, int size);
  void Open(Scope& scope, Site* site, std::uint64_t now_ticks);
  void Close(Scope& scope, std::uint64_t calls, std::uint64_t now_ticks, recording::LinkKind kind);
  void Hold(Site& site, std::uint64_t now_ticks);
  void Release(std::uint64_t calls, std::uint64_t now_ticks, const recording::Link* link);
  void Count(const Span& span, std::uint64_t calls, std::uint64_t end_ticks,
             const recording::Link* link);
  recording::Link TeamLink(recording::LinkKind kind) const;
  bool IsIdleIfPaused(const Site& site) const;
  void EndLastBarrier(std::uint64_t now_ticks);
  void EndIdle(std::uint64_t now_ticks);

  ThreadState* state_;
  ThreadCalls* calls_;
  Site* idle_site_;
  bool is_worker_;
  std::uint64_t idle_since_ticks_;
  std::uint64_t regions_opened_;
  std::size_t depth_;
  std::size_t unfollowed_;  // Regions inside the one at `depth_`.
  std::array<Level, kMostLevels> levels_;
};

}  // namespace stallprof::sampler
