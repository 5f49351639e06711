#include "analysis/waits/search.h"

#include "analysis/trace/replay.h"
#include "analysis/trace/trace_view.h"

namespace stallprof::analysis {
namespace {

// No call is quicker, so that anything less is no wait.
constexpr std::int64_t kShortestWaitNs = 2000;

// Both are claimed together: a call waits once for the last of its senders.
Pattern FamilyOf(Pattern pattern) {
  return pattern == Pattern::kWrongOrder ? Pattern::kLateSender : pattern;
}

class Search : public TraceListener, public WaitSink {
 public:
  Search(const Selection& selection, const profile::CallLists& lists, const Clocks& clocks)
      : history_(selection, clocks),
        totals_(selection, lists, clocks),
        claims_(selection.catalog().threads.size()) {
    AddMpiPatterns(*this, finders_);
    AddThreadPatterns(*this, selection.catalog(), lists, clocks, finders_);
  }

  void OnBegin(const CallPtr& call) override {
    for (const auto& finder : finders_) finder->OnBegin(call);
  }

  void OnMessage(const Message& message) override {
    for (const auto& finder : finders_) finder->OnMessage(message);
  }

  void OnLeave(const CallPtr& call, const Collective& collective) override {
    for (const auto& finder : finders_) finder->OnLeave(call, collective);
  }

  void OnEnd(const CallPtr& call) override {
    history_.AddCall(*call);
    Claims& claims = claims_[call->thread];
    std::ranges::sort(claims, {}, &Claim::pattern);
    for (const Claim& claim : claims) Settle(claim, *call);
    claims.clear();
    for (const auto& finder : finders_) finder->OnEnd(call);
  }

  void Offer(Pattern pattern, const CallPtr& waiter, Party cause, Instant until) override {
    if (waiter->is_paused() || cause.thread == waiter->thread ||
        until.shown_ns < waiter->shown_begin_ns + kShortestWaitNs) {
      return;
    }
    const Claim claim{pattern, cause, until};
    if (waiter->has_ended) return Settle(claim, *waiter);
    Claims& claims = claims_[waiter->thread];
    const auto rival = std::ranges::find(claims, FamilyOf(pattern),
                                         [](const Claim& c) { return FamilyOf(c.pattern); });
    if (rival == claims.end()) {
      claims.push_back(claim);
    } else if (until.shown_ns >= rival->until.shown_ns) {
      *rival = claim;
    }
  }

  void Add(const Wait& wait) override {
    const std::int64_t ns = wait.until.shown_ns - wait.from_shown_ns;
    if (ns < kShortestWaitNs) return;
    const std::int64_t from_ns = wait.until.time_ns - ns;
    Activities cause = history_.During(wait.cause.thread, from_ns, wait.until.time_ns);
    totals_.Add(wait, cause);
    history_.AddWait(wait.waiter.thread, from_ns, wait.until.time_ns, std::move(cause));
  }

  void Remember(profile::Id thread, std::int64_t time_ns) override {
    history_.Pin(thread, time_ns);
  }

  FoundWaits Finish() {
    for (const auto& finder : finders_) finder->OnFinish();
    return totals_.Finish();
  }

 private:
  struct Claim {
    Pattern pattern;
    Party cause;
    Instant until;
  };
  using Claims = absl::InlinedVector<Claim, 1>;

  // Takes the part of the call that no earlier claim has.
  void Settle(const Claim& claim, Call& waiter) {
    const std::int64_t from_ns = waiter.shown_begin_ns + waiter.waited_ns;
    const Instant until{claim.until.time_ns, std::min(claim.until.shown_ns, waiter.shown_end_ns)};
    if (until.time_ns > waiter.end_ns || until.shown_ns <= from_ns) return;
    waiter.waited_ns = until.shown_ns - waiter.shown_begin_ns;
    Add({claim.pattern, Party::Of(waiter), claim.cause, from_ns, until});
  }

  History history_;
  WaitTotals totals_;
  PatternFinders finders_;
  std::vector<Claims> claims_;  // On the call that each thread is in.
};

}  // namespace

FoundWaits FindWaits(const Selection& selection, const profile::CallLists& lists,
                     bool compensates) {
  std::vector<std::string> notes = TraceNotes(selection, lists);
  if (lists.traces.empty()) return {{}, notes};
  const Clocks clocks = AlignClocks(selection.profile(), lists);
  Search search(selection, lists, clocks);
  Replay replay(selection.profile(), lists, clocks, search, compensates);
  replay.Run();
  selection.Check(replay.status());
  FoundWaits found = search.Finish();
  for (std::string& note : replay.Notes()) notes.push_back(std::move(note));
  found.notes.insert(found.notes.end(), notes.begin(), notes.end());
  return found;
}

}  // namespace stallprof::analysis
