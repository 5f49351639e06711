// Gathers the calls that make up each collective, and each barrier of a team of threads.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <functional>
#include <tuple>

#include "analysis/trace/call.h"

namespace stallprof::analysis {

class CollectiveMatcher {
 public:
  // `on_ready(call)` is for a call whose `awaited` has been lowered.
  CollectiveMatcher(TraceListener& listener, std::function<void(Call&)> on_ready)
      : listener_(listener), on_ready_(std::move(on_ready)) {}

  void Begin(const CallPtr& call);
  // Lets the call follow those that it had to wait for.
  void Bind(Call& call);
  void End(const CallPtr& call);

 private:
  // The process of a team, or else kNoId; the context; and the order.
  using Key = std::tuple<profile::Id, std::uint64_t, std::uint32_t>;

  struct Open : Collective {
    std::vector<CallPtr> blocked;
    absl::flat_hash_map<profile::Id, CallPtr> starts;  // Of a non-blocking one, by process.
  };

  static Key KeyOf(const Call& call, const recording::Link& link);
  void Arrive(const CallPtr& call, const recording::Link& link, Open& open);
  void DropAbandoned();

  TraceListener& listener_;
  std::function<void(Call&)> on_ready_;
  absl::flat_hash_map<Key, Open> open_;
  std::int64_t held_calls_ = 0;
  std::int64_t kept_calls_ = 0;  // After the last DropAbandoned.
};

}  // namespace stallprof::analysis
