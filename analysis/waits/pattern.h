// The patterns of waiting, after KOJAK's EXPERT. Each is a listener that tells a WaitSink what it
// finds.
#pragma once

#include <array>
#include <memory>
#include <string_view>
#include <vector>

#include "analysis/trace/call.h"
#include "analysis/trace/clocks.h"

namespace stallprof::analysis {

// Each comes after its parent. Where one call shows several, the earlier has the first claim.
enum class Pattern : std::uint8_t {
  kAll,
  kMpi,
  kPointToPoint,
  kLateSender,
  kWrongOrder,
  kLateReceiver,
  kCollective,
  kWaitAtBarrier,
  kWaitAtNxN,
  kLateBroadcast,
  kEarlyReduce,
  kOneSided,
  kWaitAtFence,
  kWaitAtCreate,
  kWaitAtFree,
  kLatePost,
  kEarlyWait,
  kWindowLockContention,
  kThreads,
  kOpenMpBarrier,
  kLockContention,
  kIdleThreads,
};

struct PatternName {
  std::string_view name;
  Pattern parent;
};

inline constexpr auto kPatterns = std::to_array<PatternName>({
    {"all", Pattern::kAll},
    {"mpi", Pattern::kAll},
    {"point_to_point", Pattern::kMpi},
    {"late_sender", Pattern::kPointToPoint},
    {"wrong_order", Pattern::kLateSender},
    {"late_receiver", Pattern::kPointToPoint},
    {"collective", Pattern::kMpi},
    {"wait_at_barrier", Pattern::kCollective},
    {"wait_at_nxn", Pattern::kCollective},
    {"late_broadcast", Pattern::kCollective},
    {"early_reduce", Pattern::kCollective},
    {"one_sided", Pattern::kMpi},
    {"wait_at_fence", Pattern::kOneSided},
    {"wait_at_create", Pattern::kOneSided},
    {"wait_at_free", Pattern::kOneSided},
    {"late_post", Pattern::kOneSided},
    {"early_wait", Pattern::kOneSided},
    {"window_lock_contention", Pattern::kOneSided},
    {"threads", Pattern::kAll},
    {"openmp_barrier", Pattern::kThreads},
    {"lock_contention", Pattern::kThreads},
    {"idle_threads", Pattern::kThreads},
});
static_assert(kPatterns.size() == static_cast<std::size_t>(Pattern::kIdleThreads) + 1);

constexpr const PatternName& NameOf(Pattern pattern) {
  return kPatterns[static_cast<std::size_t>(pattern)];
}

struct Instant {
  std::int64_t time_ns = kLongAgo;
  std::int64_t shown_ns = kLongAgo;

  static Instant BeginOf(const Call& call) { return {call.begin_ns, call.shown_begin_ns}; }
  static Instant EndOf(const Call& call) { return {call.end_ns, call.shown_end_ns}; }
};

// A thread at one of its call sites.
struct Party {
  profile::Id thread = profile::kNoId;
  profile::Id site = profile::kNoId;

  static Party Of(const Call& call) { return {call.thread, call.site}; }
  auto operator<=>(const Party&) const = default;
};

// Of those who had a lock in turn during one wait for it.
struct LongestHolder {
  std::int64_t since_ns = 0;
  std::int64_t longest_ns = 0;
  Party longest;

  Party Add(Party holder, Instant until) {
    if (until.time_ns - since_ns >= longest_ns) *this = {0, until.time_ns - since_ns, holder};
    since_ns = until.time_ns;
    return longest;
  }
};

struct Wait {
  Pattern pattern;
  Party waiter;
  Party cause;
  std::int64_t from_shown_ns;
  Instant until;
};

class WaitSink {
 public:
  virtual ~WaitSink() = default;

  // The call could not go on before `until`. Offers that lie outside it count for nothing, and
  // those that overlap count once.
  virtual void Offer(Pattern pattern, const CallPtr& waiter, Party cause, Instant until) = 0;
  void OfferUntilBegin(Pattern pattern, const CallPtr& waiter, const Call& late) {
    Offer(pattern, waiter, Party::Of(late), Instant::BeginOf(late));
  }
  // For a wait between calls, once it is over.
  virtual void Add(const Wait& wait) = 0;
  // A wait for what the thread did just before this time will be added much later.
  virtual void Remember(profile::Id thread, std::int64_t time_ns) = 0;
};

class PatternFinder : public TraceListener {
 public:
  explicit PatternFinder(WaitSink& sink) : sink_(sink) {}

  virtual void OnFinish() {}

 protected:
  WaitSink& sink() const { return sink_; }

 private:
  WaitSink& sink_;
};

using PatternFinders = std::vector<std::unique_ptr<PatternFinder>>;

void AddMpiPatterns(WaitSink& sink, PatternFinders& finders);
void AddThreadPatterns(WaitSink& sink, const profile::Catalog& catalog,
                       const profile::CallLists& lists, const Clocks& clocks,
                       PatternFinders& finders);

}  // namespace stallprof::analysis
