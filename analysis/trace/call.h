// What a replay of a trace tells its listeners. Times are on aligned clocks.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <vector>

#include "analysis/selection.h"
#include "profile/trace_reader.h"

namespace stallprof::analysis {

constexpr std::int64_t kLongAgo = -2 * profile::kLatestTraceNs;

// Compensation leaves the order of a replay alone. It gives each instant a second time, the one
// that is shown, which is earlier by what tracing had cost up to there.
struct Call : profile::TracedCall {
  const profile::CallSite* about = nullptr;
  profile::Id process = 0;
  std::int32_t rank = 0;  // 0 outside a parallel job.
  std::int64_t shown_begin_ns = 0;
  std::int64_t shown_end_ns = 0;  // This and `end_ns` are final only once it `has_ended`.
  bool has_ended = false;

  // The latest start of a call that it cannot end before, and how many of those are yet to come.
  std::int64_t ready_ns = kLongAgo;
  std::int64_t shown_ready_ns = kLongAgo;
  int awaited = 0;

  std::int64_t waited_ns = 0;  // The part that is known as a wait, from `shown_begin_ns` on.

  recording::CallKind kind() const { return about->kind(); }
  bool is_paused() const { return (flags & recording::kWhilePaused) != 0; }

  void Follow(const Call& cause) {
    ready_ns = std::max(ready_ns, cause.begin_ns);
    shown_ready_ns = std::max(shown_ready_ns, cause.shown_begin_ns);
  }
};

// Whether it passes the filters.
inline bool IsSelected(const Selection& selection, const Call& call) {
  const profile::Profile::Window& window = selection.window();
  return !call.is_paused() && window.threads[call.thread] && call.shown_end_ns >= window.from_ns &&
         call.shown_begin_ns < window.until_ns && selection.PassesPath(call.about->path);
}

using CallPtr = std::shared_ptr<Call>;

struct Message {
  CallPtr send;      // The call that started it.
  CallPtr send_end;  // That which finished sending; null if it has not begun yet.
  CallPtr post;      // That which started the receive; null if `receive` is a probe.
  CallPtr receive;   // That which finished the receive.
  std::uint64_t bytes = 0;
  bool overtook = false;  // An older message to this rank and communicator is not yet received.
  // False if several threads used its channel at once, so that MPI may have paired them otherwise.
  bool is_certain = true;
};

// One collective call of all the members of a communicator, or one barrier of a team of threads.
struct Collective {
  struct Member {
    CallPtr start;
    CallPtr end;  // The same, unless it is non-blocking.
  };
  recording::Shape shape = recording::Shape::kNone;
  bool is_of_team = false;
  std::int32_t size = 0;
  std::int32_t arrived = 0;
  std::int32_t root_rank = -1;
  CallPtr root;  // These two are of the starts so far.
  CallPtr last;
  bool binds = false;  // No one can end before those that the shape names have started.
  std::vector<Member> ended;
};

// Calls begin and end in order of time, so when one ends, all that it can have waited for has
// begun. A scope is the exception: it is recorded when it ends, and begins after the calls in it.
class TraceListener {
 public:
  virtual ~TraceListener() = default;

  virtual void OnBegin(const CallPtr& /*call*/) {}
  // As soon as both sides are known, which may be after either has ended.
  virtual void OnMessage(const Message& /*message*/) {}
  // Just before OnEnd of a call that completes it.
  virtual void OnLeave(const CallPtr& /*call*/, const Collective& /*collective*/) {}
  virtual void OnAllLeft(const Collective& /*collective*/) {}
  virtual void OnEnd(const CallPtr& /*call*/) {}
  // For a nested call without links, in place of all the above and before the call around it.
  virtual void OnNested(const Call& /*call*/) {}
};

}  // namespace stallprof::analysis
