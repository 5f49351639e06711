#include "analysis/trace/slices.h"

#include <map>

#include "analysis/trace/replay.h"

namespace stallprof::analysis {
namespace {

using profile::Id;
using profile::kNoId;

// A scope is recorded after the calls in it, so calls must be held and sorted. A larger trace is
// replayed once for each batch of processes.
constexpr std::int64_t kMostCallsToSlice = 4'000'000;

class SampleSlicer {
 public:
  SampleSlicer(const Selection& selection, const Clocks& clocks, SliceListener& listener)
      : selection_(selection), clocks_(clocks), listener_(listener) {}

  void Add(Id thread, const profile::Sample& sample) {
    const profile::Catalog& catalog = selection_.catalog();
    if (thread != thread_) {
      LeaveTo(0);
      listener_.OnLane({thread_ = thread, true});
      end_ns_ = 0;
    }
    std::vector<Id> functions;
    for (auto path = static_cast<Id>(sample.path); path != kNoId;
         path = catalog.paths[path].parent) {
      functions.push_back(selection_.profile().LocationOf(path).function);
    }
    std::ranges::reverse(functions);
    const std::int64_t length_ns =
        selection_.event().counts_time ? std::max<std::int64_t>(sample.weight, 0) : 0;
    const std::int64_t begin_ns =
        clocks_.Align(catalog.threads[thread].process, sample.time_ns) - length_ns;
    if (length_ns == 0 || begin_ns > end_ns_ + length_ns) {
      LeaveTo(0);
      end_ns_ = std::max(begin_ns, end_ns_);
    }
    LeaveTo(std::ranges::mismatch(open_, functions).in1 - open_.begin());
    while (open_.size() < functions.size()) {
      open_.push_back(functions[open_.size()]);
      const bool is_point = length_ns == 0 && open_.size() == functions.size();
      listener_.OnEnter(end_ns_,
                        {.function = open_.back(), .events = is_point ? sample.weight : 0});
    }
    end_ns_ += length_ns;
  }

  void LeaveTo(std::size_t depth) {
    for (; open_.size() > depth; open_.pop_back()) {
      listener_.OnLeave(end_ns_, {.function = open_.back()});
    }
  }

 private:
  const Selection& selection_;
  const Clocks& clocks_;
  SliceListener& listener_;
  Id thread_ = kNoId;
  std::int64_t end_ns_ = 0;
  std::vector<Id> open_;
};

class CallSlicer : public TraceListener {
 public:
  CallSlicer(const Selection& selection, Id first_process, Id last_process)
      : selection_(selection), first_process_(first_process), last_process_(last_process) {}

  void OnEnd(const CallPtr& call) override { OnNested(*call); }

  void OnNested(const Call& call) override {
    if (!IsInBatch(call) || !IsSelected(selection_, call)) return;
    threads_[call.thread].calls.push_back(
        {call.begin_ns, call.end_ns, {.site = call.site, .links = call.links}});
  }

  void OnMessage(const Message& message) override {
    if (message.post == nullptr) return;
    ++messages_;
    const auto add = [this](const Call& call, std::int64_t number) {
      if (IsInBatch(call))
        threads_[call.thread].ends.emplace_back(call.begin_ns, call.site, number);
    };
    add(*message.send, messages_);
    add(*message.receive, -messages_);
  }

  void Play(SliceListener& listener) {
    for (auto& [thread, held] : threads_) {
      if (held.calls.empty()) continue;
      listener.OnLane({thread, false});
      PlayThread(held, listener);
    }
  }

 private:
  struct HeldCall {
    std::int64_t begin_ns;
    std::int64_t end_ns;
    Slice slice;
  };
  using MessageEnd = std::tuple<std::int64_t, Id, std::int64_t>;  // A call's start and site.
  struct HeldThread {
    std::vector<HeldCall> calls;
    std::vector<MessageEnd> ends;
  };

  bool IsInBatch(const Call& call) const {
    return call.process >= first_process_ && call.process <= last_process_;
  }

  // Regions need not nest with OpenMP's scopes. A slice that outlasts its parent prolongs it.
  static void PlayThread(HeldThread& held, SliceListener& listener) {
    std::ranges::reverse(held.calls);  // Of two that coincide, the later ended is the outer.
    std::ranges::stable_sort(held.calls, {}, [](const HeldCall& call) {
      return std::pair(call.begin_ns, -call.end_ns);
    });
    std::ranges::sort(held.ends);
    std::vector<const HeldCall*> open;
    std::int64_t now_ns = 0;
    const auto leave_until = [&](std::int64_t time_ns) {
      for (; !open.empty() && open.back()->end_ns <= time_ns; open.pop_back()) {
        listener.OnLeave(now_ns = std::max(now_ns, open.back()->end_ns), open.back()->slice);
      }
    };
    for (HeldCall& call : held.calls) {
      const auto key = [](const MessageEnd& end) {
        return std::pair(std::get<0>(end), std::get<1>(end));
      };
      const std::pair own(call.begin_ns, call.slice.site);
      for (auto end = std::ranges::lower_bound(held.ends, own, {}, key);
           end != held.ends.end() && key(*end) == own; ++end) {
        call.slice.messages.push_back(std::get<2>(*end));
      }
      leave_until(call.begin_ns);
      listener.OnEnter(now_ns = std::max(now_ns, call.begin_ns), call.slice);
      open.push_back(&call);
    }
    leave_until(std::numeric_limits<std::int64_t>::max());
  }

  const Selection& selection_;
  Id first_process_;
  Id last_process_;
  std::int64_t messages_ = 0;
  std::map<Id, HeldThread> threads_;
};

}  // namespace

void PlaySlices(const Selection& selection, const profile::CallLists& lists, const Clocks& clocks,
                SliceListener& listener) {
  for (std::size_t next = 0; next < lists.traces.size();) {
    const Id first = lists.traces[next].process;
    for (std::int64_t events = 0; next < lists.traces.size() && events < kMostCallsToSlice;
         ++next) {
      events += lists.traces[next].events;
    }
    CallSlicer calls(selection, first, lists.traces[next - 1].process);
    Replay replay(selection.profile(), lists, clocks, calls);
    replay.Run();
    selection.Check(replay.status());
    calls.Play(listener);
  }
  SampleSlicer samples(selection, clocks, listener);
  selection.ForEachSample(
      [&samples](Id thread, const profile::Sample& sample) { samples.Add(thread, sample); });
  samples.LeaveTo(0);
}

}  // namespace stallprof::analysis
