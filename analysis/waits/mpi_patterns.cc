#include <absl/container/flat_hash_map.h>

#include <map>
#include <tuple>
#include <utility>

#include "analysis/waits/pattern.h"

namespace stallprof::analysis {
namespace {

using recording::CallKind;
using recording::Link;
using recording::LinkKind;
using recording::Shape;

// A receive or a probe waits for its send to start. The order is wrong if an older message could
// have been received meanwhile.
class LateSender : public PatternFinder {
 public:
  using PatternFinder::PatternFinder;

  void OnMessage(const Message& message) override {
    sink().OfferUntilBegin(message.overtook ? Pattern::kWrongOrder : Pattern::kLateSender,
                           message.receive, *message.send);
  }
};

// A send has not returned when its receive is posted.
class LateReceiver : public PatternFinder {
 public:
  using PatternFinder::PatternFinder;

  void OnMessage(const Message& message) override {
    if (!message.send_end) return;
    sink().OfferUntilBegin(Pattern::kLateReceiver, message.send_end, *message.post);
  }
};

// Every member waits for the last.
class WaitForAll : public PatternFinder {
 public:
  WaitForAll(WaitSink& sink, Shape shape, Pattern pattern)
      : PatternFinder(sink), shape_(shape), pattern_(pattern) {}

  void OnLeave(const CallPtr& call, const Collective& collective) override {
    if (collective.shape != shape_ || collective.is_of_team) return;
    sink().OfferUntilBegin(pattern_, call, *collective.last);
  }

 private:
  Shape shape_;
  Pattern pattern_;
};

class LateBroadcast : public PatternFinder {
 public:
  using PatternFinder::PatternFinder;

  void OnLeave(const CallPtr& call, const Collective& collective) override {
    if (collective.shape != Shape::kOneToAll || !collective.root) return;
    sink().OfferUntilBegin(Pattern::kLateBroadcast, call, *collective.root);
  }
};

class EarlyReduce : public PatternFinder {
 public:
  using PatternFinder::PatternFinder;

  void OnLeave(const CallPtr& call, const Collective& collective) override {
    if (collective.shape != Shape::kAllToOne || call->rank != collective.root_rank) return;
    sink().OfferUntilBegin(Pattern::kEarlyReduce, call, *collective.last);
  }
};

// Making, fencing or freeing a window waits for the last member.
class WaitAtWindow : public PatternFinder {
 public:
  using PatternFinder::PatternFinder;

  void OnLeave(const CallPtr& call, const Collective& collective) override {
    if (collective.shape != Shape::kFence) return;
    const std::string& name = call->about->name;
    sink().OfferUntilBegin(name.ends_with("_fence")  ? Pattern::kWaitAtFence
                           : name.ends_with("_free") ? Pattern::kWaitAtFree
                                                     : Pattern::kWaitAtCreate,
                           call, *collective.last);
  }
};

// One origin's epochs at one target: the window's context, the origin and the target.
using Pair = std::tuple<std::uint64_t, std::int32_t, std::int32_t>;

// MPI may block for the target's MPI_Win_post in any call of the origin's epoch.
class LatePost : public PatternFinder {
 public:
  using PatternFinder::PatternFinder;

  void OnBegin(const CallPtr& call) override {
    for (const Link& link : call->links) {
      if (link.kind == LinkKind::kExposeStart) {
        Epochs& epochs = pairs_[{link.context, link.peer, call->rank}];
        if (++epochs.posted == epochs.started) {
          sink().OfferUntilBegin(Pattern::kLatePost, epochs.latest, *call);
        }
      } else if (link.kind == LinkKind::kAccessStart || link.kind == LinkKind::kAccess ||
                 link.kind == LinkKind::kAccessEnd) {
        const Pair pair{link.context, call->rank, link.peer};
        if (link.kind == LinkKind::kAccessStart) ++pairs_[pair].started;
        if (const auto epochs = pairs_.find(pair); epochs != pairs_.end()) {
          epochs->second.latest = call;
        }
      }
    }
  }

 private:
  struct Epochs {
    std::int64_t started = 0;
    std::int64_t posted = 0;
    CallPtr latest;  // Of the origin.
  };

  absl::flat_hash_map<Pair, Epochs> pairs_;
};

// MPI_Win_wait waits for each origin's MPI_Win_complete.
class EarlyWait : public PatternFinder {
 public:
  using PatternFinder::PatternFinder;

  void OnBegin(const CallPtr& call) override {
    for (const Link& link : call->links) {
      if (link.kind == LinkKind::kExposeEnd) waiting_[{link.context, link.peer, call->rank}] = call;
      if (link.kind != LinkKind::kAccessEnd) continue;
      if (const auto wait = waiting_.extract({link.context, call->rank, link.peer})) {
        sink().OfferUntilBegin(Pattern::kEarlyWait, wait.mapped(), *call);
      }
    }
  }

 private:
  absl::flat_hash_map<Pair, CallPtr> waiting_;
};

// MPI may take a window's lock in any call of the epoch, even its last. So a one-sided call waits
// if another rank ends a conflicting epoch during it. Of several, the longest holder is the cause.
class WindowLockContention : public PatternFinder {
 public:
  using PatternFinder::PatternFinder;

  void OnBegin(const CallPtr& call) override {
    if (call->kind() != CallKind::kOneSided && call->kind() != CallKind::kOneSidedSync) return;
    current_[call->rank] = {call, {call->begin_ns}};
    for (const Link& link : call->links) {
      if (link.kind == LinkKind::kAcquire) {
        windows_[link.context][{call->rank, link.peer}] = {link.tag == 1};
      }
      if (link.kind == LinkKind::kRelease) Release(*call, link);
    }
  }

  void OnEnd(const CallPtr& call) override {
    if (call->kind() != CallKind::kOneSidedSync) return;
    for (const Link& link : call->links) {
      if (link.kind != LinkKind::kRelease) continue;
      windows_[link.context].erase({call->rank, link.peer});
      if (windows_[link.context].empty()) windows_.erase(link.context);
    }
  }

 private:
  struct Epoch {
    bool is_shared;
  };
  struct Current {
    CallPtr call;
    LongestHolder holders;
  };

  static bool Overlap(std::int32_t target, std::int32_t other) {
    return target == other || target < 0 || other < 0;
  }

  // A call without links, such as a flush, may be about any epoch of its rank.
  static bool IsAbout(const Call& call, const Link& release) {
    return call.links.empty() ||
           (call.links[0].context == release.context && Overlap(call.links[0].peer, release.peer));
  }

  void Release(const Call& call, const Link& link) {
    const auto& epochs = windows_[link.context];
    const auto own = epochs.find({call.rank, link.peer});
    if (own == epochs.end()) return;
    for (const auto& [key, epoch] : epochs) {
      const auto [rank, target] = key;
      Current& other = current_[rank];
      if (rank == call.rank || !Overlap(target, link.peer) || other.call->has_ended ||
          (epoch.is_shared && own->second.is_shared) || !IsAbout(*other.call, link)) {
        continue;
      }
      const Instant at = Instant::BeginOf(call);
      sink().Offer(Pattern::kWindowLockContention, other.call,
                   other.holders.Add(Party::Of(call), at), at);
    }
  }

  // By context, and then by origin and target.
  absl::flat_hash_map<std::uint64_t, std::map<std::pair<std::int32_t, std::int32_t>, Epoch>>
      windows_;
  absl::flat_hash_map<std::int32_t, Current> current_;  // By rank.
};

}  // namespace

void AddMpiPatterns(WaitSink& sink, PatternFinders& finders) {
  finders.push_back(std::make_unique<LateSender>(sink));
  finders.push_back(std::make_unique<LateReceiver>(sink));
  finders.push_back(std::make_unique<WaitForAll>(sink, Shape::kBarrier, Pattern::kWaitAtBarrier));
  finders.push_back(std::make_unique<WaitForAll>(sink, Shape::kAllToAll, Pattern::kWaitAtNxN));
  finders.push_back(std::make_unique<LateBroadcast>(sink));
  finders.push_back(std::make_unique<EarlyReduce>(sink));
  finders.push_back(std::make_unique<WaitAtWindow>(sink));
  finders.push_back(std::make_unique<LatePost>(sink));
  finders.push_back(std::make_unique<EarlyWait>(sink));
  finders.push_back(std::make_unique<WindowLockContention>(sink));
}

}  // namespace stallprof::analysis
