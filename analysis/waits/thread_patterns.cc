#include <absl/container/flat_hash_map.h>

#include <map>
#include <utility>

#include "analysis/waits/pattern.h"

namespace stallprof::analysis {
namespace {

using profile::Id;
using profile::kNoId;
using recording::CallKind;
using recording::Link;
using recording::LinkKind;

using InProcess = std::pair<Id, std::uint64_t>;  // A process and a context.

// Gathers the threads of each run of a parallel region.
class TeamPattern : public PatternFinder {
 public:
  using PatternFinder::PatternFinder;

  void OnEnd(const CallPtr& call) override {
    for (const Link& link : call->links) {
      const InProcess key{call->process, link.context};
      if (link.kind == LinkKind::kShare) teams_[key].push_back(call->thread);
      if (link.kind != LinkKind::kFork) continue;
      if (const auto team = teams_.extract(key)) OnRegion(*call, team.mapped());
    }
  }

 protected:
  // When it has ended in the thread that opened it.
  virtual void OnRegion(const Call& region, const std::vector<Id>& threads) = 0;

 private:
  absl::flat_hash_map<InProcess, std::vector<Id>> teams_;
};

// Every thread of a team waits for the last. At a region's end that is told from the shares, since
// a worker records that barrier only when it is next woken, which may be never.
class OpenMpBarrier : public TeamPattern {
 public:
  using TeamPattern::TeamPattern;

  void OnLeave(const CallPtr& call, const Collective& collective) override {
    if (!collective.is_of_team) return;
    Arrival& arrival = arrivals_[call->thread];
    if (arrival.is_latest_call) {
      arrival.barrier_site = call->site;
    } else {
      sink().OfferUntilBegin(Pattern::kOpenMpBarrier, call, *collective.last);
    }
  }

  void OnEnd(const CallPtr& call) override {
    if (call->kind() == CallKind::kRegionShare) {
      arrivals_[call->thread] = {Instant::EndOf(*call), call->site, true};
    } else if (const auto arrival = arrivals_.find(call->thread); arrival != arrivals_.end()) {
      arrival->second.is_latest_call = false;
    }
    TeamPattern::OnEnd(call);
  }

 private:
  struct Arrival {
    Instant at;
    Id barrier_site = kNoId;
    bool is_latest_call = false;
  };

  void OnRegion(const Call& region, const std::vector<Id>& threads) override {
    const Id known_site = arrivals_[region.thread].barrier_site;
    const Id site = known_site == kNoId ? region.site : known_site;
    const Id last =
        std::ranges::max(threads, {}, [this](Id t) { return arrivals_[t].at.shown_ns; });
    const Instant until = arrivals_[last].at;
    if (region.is_paused()) return;
    for (const Id thread : threads) {
      sink().Add({Pattern::kOpenMpBarrier,
                  {thread, site},
                  {last, site},
                  arrivals_[thread].at.shown_ns,
                  until});
    }
  }

  absl::flat_hash_map<Id, Arrival> arrivals_;  // By thread.
};

// A worker has nothing to do from the end of one of its regions to the start of the next, or to the
// program's end. The site is the region before.
class IdleThreads : public TeamPattern {
 public:
  IdleThreads(WaitSink& sink, const profile::Catalog& catalog, const profile::CallLists& lists,
              const Clocks& clocks)
      : TeamPattern(sink), catalog_(catalog), clocks_(clocks) {
    for (const profile::CallTime& time : lists.times) {
      if (time.kind() == CallKind::kParallelRegion) untraced_regions_[time.thread] = time.calls;
    }
  }

  void OnEnd(const CallPtr& call) override {
    if (call->kind() == CallKind::kParallelRegion && !call->is_paused()) {
      --untraced_regions_[call->thread];
    }
    const auto rest =
        call->kind() == CallKind::kOpenMpIdle ? rests_.find(call->thread) : rests_.end();
    if (rest != rests_.end()) sink().Remember(rest->second.opener.thread, call->end_ns);
    TeamPattern::OnEnd(call);
  }

  void OnFinish() override {
    for (const auto& [thread, rest] : rests_) {
      const profile::Thread& opener = catalog_.threads[rest.opener.thread];
      if (untraced_regions_[rest.opener.thread] > 0 || opener.paused_ns != 0) continue;
      const std::int64_t end_ns = std::min(opener.end_ns, catalog_.threads[thread].end_ns);
      const std::int64_t until_ns = clocks_.of_process[opener.process].Align(
          std::clamp(end_ns, -profile::kLatestTraceNs, profile::kLatestTraceNs));
      const std::int64_t gain_ns = rest.since.time_ns - rest.since.shown_ns;
      sink().Add({Pattern::kIdleThreads,
                  {thread, rest.opener.site},
                  {rest.opener.thread},
                  rest.since.shown_ns,
                  {until_ns, until_ns - gain_ns}});
    }
  }

 private:
  struct Rest {
    Party opener;
    Instant since;
  };

  void OnRegion(const Call& region, const std::vector<Id>& threads) override {
    for (const Id thread : threads) {
      if (thread == region.thread) continue;
      const auto rest = rests_.extract(thread);
      if (region.is_paused()) continue;
      if (rest) {
        sink().Add({Pattern::kIdleThreads,
                    {thread, rest.mapped().opener.site},
                    Party::Of(region),
                    rest.mapped().since.shown_ns,
                    Instant::BeginOf(region)});
      }
      rests_[thread] = {Party::Of(region), Instant::EndOf(region)};
    }
  }

  const profile::Catalog& catalog_;
  const Clocks& clocks_;
  absl::flat_hash_map<Id, std::int64_t> untraced_regions_;  // By thread.
  std::map<Id, Rest> rests_;                                // By worker.
};

// A thread waits for a lock or a critical section until the last other thread lets go of it. Of
// several, the longest holder is the cause.
class LockContention : public PatternFinder {
 public:
  using PatternFinder::PatternFinder;

  void OnBegin(const CallPtr& call) override {
    if (recording::IsMpi(call->kind())) return;
    for (const Link& link : call->links) {
      const InProcess key{call->process, link.context};
      if (link.kind == LinkKind::kAcquire) locks_[key].waiters.push_back({call, {call->begin_ns}});
      const auto lock = link.kind == LinkKind::kRelease ? locks_.find(key) : locks_.end();
      if (lock == locks_.end()) continue;
      Party& holder = lock->second.holder;
      if (holder.thread != call->thread && holder.thread != kNoId) continue;
      HandOver(lock->second, Party::Of(*call), Instant::BeginOf(*call));
      holder = {};
      if (lock->second.waiters.empty()) locks_.erase(lock);
    }
  }

  // A runtime may report a release only after the next thread has the lock.
  void OnEnd(const CallPtr& call) override {
    if (recording::IsMpi(call->kind())) return;
    for (const Link& link : call->links) {
      if (link.kind != LinkKind::kAcquire) continue;
      Lock& lock = locks_[{call->process, link.context}];
      if (lock.holder.thread != kNoId && lock.holder.thread != call->thread) {
        HandOver(lock, lock.holder, Instant::EndOf(*call));
      }
      lock.holder = Party::Of(*call);
      std::erase_if(lock.waiters, [&call](const Waiter& waiter) { return waiter.call == call; });
    }
  }

 private:
  struct Waiter {
    CallPtr call;
    LongestHolder holders;
  };
  struct Lock {
    Party holder;
    std::vector<Waiter> waiters;
  };

  void HandOver(Lock& lock, Party holder, Instant at) {
    for (Waiter& waiter : lock.waiters) {
      sink().Offer(Pattern::kLockContention, waiter.call, waiter.holders.Add(holder, at), at);
    }
  }

  absl::flat_hash_map<InProcess, Lock> locks_;
};

}  // namespace

void AddThreadPatterns(WaitSink& sink, const profile::Catalog& catalog,
                       const profile::CallLists& lists, const Clocks& clocks,
                       PatternFinders& finders) {
  finders.push_back(std::make_unique<OpenMpBarrier>(sink));
  finders.push_back(std::make_unique<IdleThreads>(sink, catalog, lists, clocks));
  finders.push_back(std::make_unique<LockContention>(sink));
}

}  // namespace stallprof::analysis
