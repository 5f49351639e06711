// Pairs sends with receives as MPI does: on one channel, in the order in which each side started
// them. It holds only the messages that are under way.
#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/btree_set.h>
#include <absl/container/flat_hash_map.h>

#include <functional>
#include <tuple>

#include "analysis/trace/call.h"

namespace stallprof::analysis {

class MessageMatcher {
 public:
  // `is_traced(rank)` tells whether more of its calls are to come.
  MessageMatcher(std::function<bool(std::int32_t)> is_traced,
                 std::function<void(const Message&)> on_message)
      : is_traced_(std::move(is_traced)), on_message_(std::move(on_message)) {}

  // Adds to the call's `awaited` for each receive. The caller takes it off in `on_message`.
  void Begin(const CallPtr& call);
  void End(const CallPtr& call);
  void Finish();

  std::int64_t unmatched_receives() const { return unmatched_receives_; }

 private:
  // Context, receiver, sender and tag. Of an open receive, the last two may be kAny.
  using Route = std::tuple<std::uint64_t, std::int32_t, std::int32_t, std::int32_t>;
  using Request = std::pair<profile::Id, std::uint32_t>;  // Process and order.
  using Mailbox = std::pair<std::uint64_t, std::int32_t>;

  struct Send {
    CallPtr start;
    CallPtr end;
    std::uint32_t order;
    std::uint64_t bytes;
  };
  struct Receive {
    CallPtr post;
    CallPtr end;  // Null for one that was given up, and only takes its message away.
  };
  struct Channel {
    absl::btree_map<std::int64_t, Send> sends;              // By serial.
    absl::btree_multimap<std::uint32_t, Receive> receives;  // By order.
    bool is_certain = true;
  };
  struct OpenReceive {
    Route route;
    CallPtr post;
    absl::btree_set<Route> holds_up;
  };

  template <typename Queue>
  bool Has(const Route& route, Queue Channel::*queue) const {
    const auto channel = channels_.find(route);
    return channel != channels_.end() && !(channel->second.*queue).empty();
  }
  void StartSend(const CallPtr& call, const recording::Link& link);
  void EndSend(const CallPtr& call, const recording::Link& link);
  void EndReceive(const CallPtr& call, const recording::Link& link);
  // Returns the call that posted it, if it was open.
  CallPtr Close(const Request& request);
  OpenReceive* EarlierOpenReceive(const Route& route, profile::Id process, std::uint32_t order);
  Send TakeSend(const Route& route, Channel& channel, std::int64_t serial);
  void Match(const Route& route);
  void MatchTouched();

  std::function<bool(std::int32_t)> is_traced_;
  std::function<void(const Message&)> on_message_;
  std::int64_t serial_ = 0;
  absl::flat_hash_map<Route, Channel> channels_;
  absl::flat_hash_map<Request, std::pair<Route, std::int64_t>> open_sends_;
  absl::btree_map<Request, OpenReceive> open_receives_;
  absl::btree_set<std::pair<Route, Request>> open_by_route_;
  absl::btree_set<std::pair<Mailbox, std::int64_t>> under_way_;  // With serials.
  std::vector<Route> touched_;
  std::int64_t unmatched_receives_ = 0;
};

}  // namespace stallprof::analysis
