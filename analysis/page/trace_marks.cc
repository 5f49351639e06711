#include "analysis/page/trace_marks.h"

#include <fmt/format.h>

#include "analysis/trace/replay.h"

namespace stallprof::analysis {
namespace {

constexpr std::size_t kMostSpans = 200'000;
constexpr std::size_t kMostArrows = 50'000;

class MarkCollector : public TraceListener {
 public:
  MarkCollector(const Selection& selection, const Lanes& lanes)
      : selection_(selection), lanes_(lanes) {}

  void OnEnd(const CallPtr& call) override {
    if (!IsSelected(selection_, *call)) return;
    ++calls_;
    if (call->end_ns - call->begin_ns < shortest_ns_) return;
    marks_.calls.push_back({lanes_.Of(call->thread), call->site, call->begin_ns, call->end_ns});
    while (marks_.calls.size() > kMostSpans) {
      shortest_ns_ += shortest_ns_ / 4 + 1;
      std::erase_if(marks_.calls, [this](const TraceMarks::Span& span) {
        return span.end_ns - span.begin_ns < shortest_ns_;
      });
    }
  }

  // A receive's end is known only later.
  void OnMessage(const Message& message) override {
    if (!message.post || !IsSelected(selection_, *message.send) ||
        !IsSelected(selection_, *message.receive) || messages_++ % stride_ != 0) {
      return;
    }
    pairs_.emplace_back(message.send, message.receive);
    if (pairs_.size() <= kMostArrows) return;
    stride_ *= 2;
    for (std::size_t i = 1; 2 * i < pairs_.size(); ++i) pairs_[i] = pairs_[2 * i];
    pairs_.resize((pairs_.size() + 1) / 2);
  }

  TraceMarks Finish() {
    std::ranges::sort(marks_.calls, {}, [](const TraceMarks::Span& span) {
      return std::tuple(span.lane, span.begin_ns, -span.end_ns);
    });
    for (const auto& [send, receive] : pairs_) {
      marks_.messages.push_back(
          {lanes_.Of(send->thread), lanes_.Of(receive->thread), send->begin_ns, receive->end_ns});
    }
    std::ranges::sort(marks_.messages, {}, &TraceMarks::Arrow::begin_ns);
    if (shortest_ns_ > 0) {
      marks_.notes.push_back(fmt::format(
          "The timeline has the {} longest of {} traced calls: those of at least {:.3g} µs.",
          marks_.calls.size(), calls_, static_cast<double>(shortest_ns_) / 1e3));
    }
    if (stride_ > 1) {
      marks_.notes.push_back(
          fmt::format("The timeline has one in {} of the {} messages.", stride_, messages_));
    }
    return std::move(marks_);
  }

 private:
  const Selection& selection_;
  const Lanes& lanes_;
  TraceMarks marks_;
  std::vector<std::pair<CallPtr, CallPtr>> pairs_;
  std::int64_t calls_ = 0;
  std::int64_t shortest_ns_ = 0;
  std::int64_t messages_ = 0;
  std::int64_t stride_ = 1;
};

}  // namespace

TraceMarks MarkTrace(const Selection& selection, const profile::CallLists& lists,
                     const Clocks& clocks, const Lanes& lanes) {
  MarkCollector collector(selection, lanes);
  Replay replay(selection.profile(), lists, clocks, collector);
  replay.Run();
  selection.Check(replay.status());
  return collector.Finish();
}

}  // namespace stallprof::analysis
