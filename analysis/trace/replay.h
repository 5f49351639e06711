// Plays a trace in order of time, with all threads merged and with messages and collectives
// matched. Its memory grows with the threads and the messages under way, but not with the length.
//
// A call that would end before the send or the member that it needs is held up until that has
// begun, and its thread's later calls move with it and then slowly catch up.
#pragma once

#include <absl/container/btree_set.h>
#include <absl/container/flat_hash_map.h>

#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "analysis/trace/clocks.h"
#include "analysis/trace/collectives.h"
#include "analysis/trace/compensation.h"
#include "analysis/trace/messages.h"

namespace stallprof::analysis {

class Replay {
 public:
  Replay(const profile::Profile& profile, const profile::CallLists& lists, const Clocks& clocks,
         TraceListener& listener, bool compensates = false);

  // Once. If the trace is damaged it stops there, and `status` says so.
  void Run(std::optional<std::int64_t> most_calls = std::nullopt);

  absl::Status status() const { return reader_.status(); }
  // On the clocks, on compensation, and on what the trace lacks.
  std::vector<std::string> Notes() const;

 private:
  enum class Step { kOpen, kBegin, kEnd, kGiveUp };

  struct Lane {
    CallPtr call;
    Step step = Step::kOpen;
    std::int64_t due_ns = 0;
    std::int64_t last_end_ns = kLongAgo;
    std::int64_t delay_ns = 0;  // From repairs, at `last_end_ns`.
  };
  struct RankState {
    int threads = 0;  // That have calls to come.
    bool has_started_mpi = false;
    bool has_ended_mpi = false;
    std::int64_t last_ns = kLongAgo;
  };

  std::int32_t RankOf(profile::Id thread) const;
  void Schedule(profile::Id thread, Step step, std::int64_t due_ns);
  void Place(Call& call, const Lane& lane) const;
  void Fetch(profile::Id thread);
  void Begin(const CallPtr& call);
  void End(const CallPtr& call);
  void Resume(const Call& call);
  void Deliver(const Message& message);

  const profile::Catalog& catalog_;
  const profile::CallLists& lists_;
  const Clocks& clocks_;
  TraceListener& listener_;
  profile::TraceReader reader_;
  MessageMatcher messages_;
  CollectiveMatcher collectives_;
  Compensation compensation_;
  std::vector<Lane> lanes_;  // By thread.
  absl::btree_set<std::tuple<std::int64_t, Step, profile::Id>> due_;
  absl::flat_hash_map<std::int32_t, RankState> ranks_;
  std::int64_t repairs_ = 0;
  std::int64_t largest_repair_ns_ = 0;
  std::int64_t backward_messages_ = 0;
};

}  // namespace stallprof::analysis
