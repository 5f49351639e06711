#include "analysis/waits/history.h"

#include <tuple>

namespace stallprof::analysis {
namespace {

using profile::Id;
using profile::kNoId;

// Spans are joined while together they are shorter than their age over this.
constexpr std::int64_t kAgePerSpan = 8;
constexpr std::size_t kSpansBetweenCoarsenings = 128;
constexpr std::size_t kMostActivities = 6;  // Of a span; and as many paths of samples.
constexpr std::int64_t kSampleReachNs = 10'000'000'000;

void AddUp(Activities& activities) {
  const auto key = [](const Activity& a) { return std::tuple(a.is_sample(), a.party, a.path); };
  std::ranges::sort(activities, {}, key);
  std::size_t size = 0;
  for (const Activity activity : activities) {
    if (size != 0 && key(activities[size - 1]) == key(activity)) {
      activities[size - 1].ns += activity.ns;
    } else {
      activities[size++] = activity;
    }
  }
  activities.resize(size);
}

// Those that are kept stand for the others too.
Activities Largest(Activities all) {
  if (all.size() <= kMostActivities) return all;
  std::ranges::sort(all, std::greater(), &Activity::ns);
  Activities kept;
  for (const bool is_sample : {false, true}) {
    const std::size_t first = kept.size();
    double all_ns = 0;
    double kept_ns = 0;
    for (const Activity& activity : all) {
      if (activity.is_sample() != is_sample) continue;
      all_ns += activity.ns;
      if (kept.size() < first + kMostActivities) kept_ns += kept.emplace_back(activity).ns;
    }
    for (std::size_t i = first; i < kept.size() && kept_ns > 0; ++i) kept[i].ns *= all_ns / kept_ns;
  }
  return kept;
}

}  // namespace

History::History(const Selection& selection, const Clocks& clocks)
    : selection_(selection), clocks_(clocks), threads_(selection.catalog().threads.size()) {
  const std::vector<profile::Event>& events = selection.catalog().events;
  const auto time = std::ranges::find(events, true, &profile::Event::counts_time);
  event_ = time == events.end() ? &selection.event() - events.data() : time - events.begin();
}

void History::AddCall(const Call& call) {
  if (recording::IsScope(call.kind()) || call.about->nested) return;
  ThreadHistory& own = threads_[call.thread];
  const std::int64_t begin_ns =
      own.spans.empty() ? call.begin_ns : std::max(call.begin_ns, own.spans.back().end_ns);
  if (call.end_ns <= begin_ns) return;
  if (own.spans.size() >= own.coarsened + kSpansBetweenCoarsenings) Coarsen(call.thread);
  own.spans.push_back({begin_ns,
                       call.end_ns,
                       true,
                       {{Party::Of(call), kNoId, static_cast<double>(call.end_ns - begin_ns)}}});
}

void History::AddWait(Id thread, std::int64_t from_ns, std::int64_t until_ns, Activities cause) {
  if (threads_[thread].spans.size() >= threads_[thread].coarsened + kSpansBetweenCoarsenings) {
    Coarsen(thread);
  }
  std::vector<Span>& spans = threads_[thread].spans;
  auto at = std::ranges::upper_bound(spans, from_ns, {}, &Span::end_ns);
  if (at != spans.end() && at->begin_ns < until_ns) {
    if (!at->is_one_call || at->end_ns < until_ns) return;
    const Span call = *at;
    const auto part = [&call](std::int64_t begin_ns, std::int64_t end_ns) {
      const auto ns = static_cast<double>(end_ns - begin_ns);
      return Span{begin_ns, end_ns, true, {{call.activities[0].party, kNoId, ns}}};
    };
    at = spans.erase(at);
    if (call.end_ns > until_ns) at = spans.insert(at, part(until_ns, call.end_ns));
    if (call.begin_ns < from_ns) at = spans.insert(at, part(call.begin_ns, from_ns)) + 1;
  }
  spans.insert(at, {from_ns, until_ns, false, Largest(std::move(cause))});
}

void History::LoadSamples(Id thread, std::int64_t from_ns, std::int64_t until_ns) {
  ThreadHistory& own = threads_[thread];
  if (from_ns >= own.samples_from_ns && until_ns <= own.samples_until_ns) return;
  // Old spans are joined piece by piece, so the present is kept in reach too.
  own.samples_until_ns = std::max(own.samples_until_ns, until_ns + kSampleReachNs);
  own.samples_from_ns = from_ns - kSampleReachNs;
  profile::Profile::Window window{std::vector<bool>(threads_.size()), own.samples_from_ns,
                                  own.samples_until_ns};
  window.threads[thread] = true;
  own.samples.clear();
  selection_.Check(
      selection_.profile().ForEachSample(window, [&](Id /*thread*/, const profile::Sample& sample) {
        if (sample.event != event_) return;
        own.samples.push_back(
            {sample.time_ns, static_cast<Id>(sample.path), static_cast<float>(sample.weight)});
      }));
  std::ranges::sort(own.samples, {}, &SampleTime::time_ns);
}

void History::AddOwnCode(Id thread, std::int64_t from_ns, std::int64_t until_ns, Activities& to) {
  if (until_ns <= from_ns) return;
  to.push_back({{thread}, kNoId, static_cast<double>(until_ns - from_ns)});
  const ProcessClock& clock = clocks_.of_process[selection_.catalog().threads[thread].process];
  from_ns = clock.Recorded(from_ns);
  until_ns = clock.Recorded(until_ns);
  LoadSamples(thread, from_ns, until_ns);
  const std::vector<SampleTime>& samples = threads_[thread].samples;
  for (auto sample = std::ranges::lower_bound(samples, from_ns, {}, &SampleTime::time_ns);
       sample != samples.end() && sample->time_ns < until_ns; ++sample) {
    to.push_back({{thread}, sample->path, sample->weight});
  }
}

Activities History::During(Id thread, std::int64_t from_ns, std::int64_t until_ns) {
  const std::vector<Span>& spans = threads_[thread].spans;
  Activities all;
  for (auto span = std::ranges::upper_bound(spans, from_ns, {}, &Span::end_ns);
       span != spans.end() && span->begin_ns < until_ns; ++span) {
    AddOwnCode(thread, from_ns, span->begin_ns, all);
    const std::int64_t inside_ns =
        std::min(until_ns, span->end_ns) - std::max(from_ns, span->begin_ns);
    const double part =
        static_cast<double>(inside_ns) / static_cast<double>(span->end_ns - span->begin_ns);
    for (const Activity& activity : span->activities) {
      all.push_back({activity.party, activity.path, part * activity.ns});
    }
    from_ns = span->end_ns;
  }
  AddOwnCode(thread, from_ns, until_ns, all);
  AddUp(all);
  return all;
}

void History::Coarsen(Id thread) {
  ThreadHistory& own = threads_[thread];
  std::vector<Span> joined;
  for (std::size_t first = 0, last = 0; first < own.spans.size(); first = ++last) {
    const std::int64_t begin_ns = own.spans[first].begin_ns;
    const std::int64_t now_ns = begin_ns < own.pin_ns ? own.pin_ns : own.spans.back().end_ns;
    while (last + 1 < own.spans.size() && own.spans[last + 1].end_ns - begin_ns <=
                                              (now_ns - own.spans[last + 1].end_ns) / kAgePerSpan) {
      ++last;
    }
    const std::int64_t end_ns = own.spans[last].end_ns;
    if (last == first) {
      joined.push_back(own.spans[first]);
    } else {
      joined.push_back({begin_ns, end_ns, false, Largest(During(thread, begin_ns, end_ns))});
    }
  }
  own.spans = std::move(joined);
  own.coarsened = own.spans.size();
}

}  // namespace stallprof::analysis
