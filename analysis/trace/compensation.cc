#include "analysis/trace/compensation.h"

#include <fmt/format.h>

#include <cmath>

namespace stallprof::analysis {

std::int64_t Compensation::ThreadGain::At(std::int64_t time_ns) const {
  const auto after = std::ranges::upper_bound(marks, time_ns, {}, &Mark::time_ns);
  if (after == marks.begin()) return marks.empty() ? 0 : after->gain_ns;
  const Mark& before = *(after - 1);
  if (after == marks.end()) return before.gain_ns;
  const double part = static_cast<double>(time_ns - before.time_ns) /
                      static_cast<double>(after->time_ns - before.time_ns);
  return before.gain_ns + std::llround(part * static_cast<double>(after->gain_ns - before.gain_ns));
}

// No span may become negative.
std::int64_t Compensation::ThreadGain::Pay(std::int64_t span_ns) {
  const auto paid_ns =
      static_cast<std::int64_t>(std::min(owed_ns, std::max(static_cast<double>(span_ns), 0.0)));
  owed_ns -= static_cast<double>(paid_ns);
  return paid_ns;
}

void Compensation::ThreadGain::Add(Mark mark) {
  if (!marks.empty()) mark.time_ns = std::max(mark.time_ns, marks.back().time_ns);
  marks.push_back(mark);
  if (marks.size() < 1024) return;
  std::size_t kept = 1;
  for (std::size_t i = 1; i + 1 < marks.size(); ++i) {
    const std::int64_t span_ns = marks[i + 1].time_ns - marks[kept - 1].time_ns;
    if (span_ns > (mark.time_ns - marks[i + 1].time_ns) / 8) marks[kept++] = marks[i];
  }
  marks[kept] = mark;
  marks.resize(kept + 1);
}

Compensation::Compensation(const profile::Catalog& catalog, const profile::CallLists& lists,
                           bool is_on)
    : is_on_(is_on),
      costs_ns_(catalog.processes.size()),
      threads_(is_on ? catalog.threads.size() : 0) {
  for (const profile::TraceRow& trace : lists.traces) {
    if (trace.event_cost_ns > 0) costs_ns_[trace.process] = std::min(trace.event_cost_ns, 1e9);
  }
}

void Compensation::Begin(Call& call) {
  call.shown_begin_ns = call.begin_ns;
  if (!is_on_) return;
  ThreadGain& own = threads_[call.thread];
  if (own.marks.empty() || call.begin_ns >= own.marks.back().time_ns) {
    const Mark last = own.marks.empty() ? Mark{call.begin_ns, 0} : own.marks.back();
    own.Add({call.begin_ns, last.gain_ns + own.Pay(call.begin_ns - last.time_ns)});
  }
  call.shown_begin_ns -= own.At(call.begin_ns);
}

// About half of the cost lies between a call's two readings of the clock.
void Compensation::End(Call& call) {
  call.shown_end_ns = call.end_ns;
  if (!is_on_) return;
  ThreadGain& own = threads_[call.thread];
  const Mark last = own.marks.back();
  const std::int64_t rest_ns =
      std::max<std::int64_t>(call.end_ns - std::max(last.time_ns, call.ready_ns), 0);
  own.owed_ns += costs_ns_[call.process] / 2;
  call.shown_end_ns =
      std::max({last.time_ns - last.gain_ns, call.shown_ready_ns, call.shown_begin_ns}) + rest_ns -
      own.Pay(rest_ns);
  if (call.ready_ns > last.time_ns) own.owed_ns = 0;  // It was paid while waiting.
  own.owed_ns += costs_ns_[call.process] / 2;
  own.Add({call.end_ns, call.end_ns - call.shown_end_ns});
  for (const recording::Link& link : call.links) {
    if (link.kind == recording::LinkKind::kShare) Join(call, link);
  }
}

// A team goes on together once its last share has ended.
void Compensation::Join(const Call& share, const recording::Link& link) {
  Team& team = teams_[{share.process, link.context}];
  team.threads.push_back(share.thread);
  team.shown_end_ns = std::max(team.shown_end_ns, share.shown_end_ns);
  if (std::ssize(team.threads) < link.tag) return;
  for (const profile::Id thread : team.threads) {
    threads_[thread].Add({share.end_ns, share.end_ns - team.shown_end_ns});
  }
  teams_.erase({share.process, link.context});
}

void Compensation::PassNested(Call& call) {
  const std::int64_t gain_ns = is_on_ ? threads_[call.thread].At(call.begin_ns) : 0;
  if (is_on_) threads_[call.thread].owed_ns += costs_ns_[call.process];
  call.shown_begin_ns = call.begin_ns - gain_ns;
  call.shown_end_ns = call.end_ns - gain_ns;
}

std::optional<std::string> Compensation::Note() const {
  if (!is_on_ || costs_ns_.empty()) return std::nullopt;
  const double cost_ns = std::ranges::max(costs_ns_);
  if (cost_ns == 0) return "The cost of an event was not measured, so nothing was subtracted.";
  std::int64_t gain_ns = 0;
  for (const ThreadGain& thread : threads_) {
    if (!thread.marks.empty()) gain_ns = std::max(gain_ns, thread.marks.back().gain_ns);
  }
  return fmt::format(
      "Times are estimates of an untraced run: the measured cost of up to {:.0f} ns was subtracted "
      "for each call, {:.3f} ms by the end.",
      cost_ns, 1e-6 * static_cast<double>(gain_ns));
}

}  // namespace stallprof::analysis
