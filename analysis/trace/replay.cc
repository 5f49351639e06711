#include "analysis/trace/replay.h"

#include <fmt/format.h>

#include <map>

namespace stallprof::analysis {
namespace {

using profile::Id;

// After a repair, a thread's time runs slow by one part in this many until it has caught up.
constexpr std::int64_t kCatchUp = 200;

}  // namespace

Replay::Replay(const profile::Profile& profile, const profile::CallLists& lists,
               const Clocks& clocks, TraceListener& listener, bool compensates)
    : catalog_(profile.catalog()),
      lists_(lists),
      clocks_(clocks),
      listener_(listener),
      reader_(profile, lists),
      messages_(
          [this](std::int32_t rank) {
            const auto state = ranks_.find(rank);
            return state != ranks_.end() && state->second.threads != 0;
          },
          [this](const Message& message) { Deliver(message); }),
      collectives_(listener, [this](const Call& call) { Resume(call); }),
      compensation_(catalog_, lists, compensates),
      lanes_(catalog_.threads.size()) {}

std::int32_t Replay::RankOf(Id thread) const {
  const profile::Process& process = catalog_.processes[catalog_.threads[thread].process];
  return static_cast<std::int32_t>(process.rank.value_or(0));
}

void Replay::Schedule(Id thread, Step step, std::int64_t due_ns) {
  lanes_[thread].step = step;
  lanes_[thread].due_ns = due_ns;
  due_.insert({due_ns, step, thread});
}

void Replay::Place(Call& call, const Lane& lane) const {
  call.about = &lists_.sites[call.site];
  call.process = catalog_.threads[call.thread].process;
  call.rank = RankOf(call.thread);
  for (std::int64_t* time_ns : {&call.begin_ns, &call.end_ns}) {
    *time_ns = clocks_.of_process[call.process].Align(*time_ns);
    if (lane.delay_ns == 0) continue;
    const std::int64_t since_ns = *time_ns + lane.delay_ns - lane.last_end_ns;
    *time_ns += std::clamp<std::int64_t>(lane.delay_ns - since_ns / kCatchUp, 0, lane.delay_ns);
  }
}

void Replay::Fetch(Id thread) {
  Lane& lane = lanes_[thread];
  lane.call = std::make_shared<Call>();
  for (Call& call = *lane.call; reader_.Next(thread, call);) {
    const std::int64_t recorded_end_ns = call.end_ns;
    Place(call, lane);
    if (!call.about->nested || (!call.links.empty() && !recording::IsIo(call.kind()))) {
      lane.delay_ns = call.end_ns - clocks_.of_process[call.process].Align(recorded_end_ns);
      return Schedule(thread, Step::kBegin, call.begin_ns);
    }
    compensation_.PassNested(call);
    listener_.OnNested(call);
  }
  lane.call = nullptr;
  --ranks_[RankOf(thread)].threads;
}

void Replay::Begin(const CallPtr& call) {
  compensation_.Begin(*call);
  Schedule(call->thread, Step::kEnd, call->end_ns);
  listener_.OnBegin(call);
  if (call->links.empty()) return;
  messages_.Begin(call);
  collectives_.Begin(call);
}

void Replay::Deliver(const Message& message) {
  Call& receive = *message.receive;
  if (message.post) --receive.awaited;
  if (!receive.has_ended) {
    receive.Follow(*message.send);
    Resume(receive);
  } else if (message.send->begin_ns > receive.end_ns) {
    ++backward_messages_;
  }
  if (const CallPtr& send = message.send_end;
      send && !send->has_ended && message.post->begin_ns < send->end_ns) {
    send->Follow(*message.post);
  }
  listener_.OnMessage(message);
}

void Replay::Resume(const Call& call) {
  const Lane& lane = lanes_[call.thread];
  if (call.awaited != 0 || lane.call.get() != &call || lane.step != Step::kGiveUp) return;
  due_.erase({lane.due_ns, lane.step, call.thread});
  Schedule(call.thread, Step::kEnd, std::max(call.end_ns, call.ready_ns));
}

void Replay::End(const CallPtr& call) {
  Lane& lane = lanes_[call->thread];
  lane.step = Step::kEnd;
  messages_.End(call);
  collectives_.Bind(*call);
  if (const std::int64_t early_ns = call->ready_ns - call->end_ns;
      early_ns > 0 && clocks_.most_repair_ns != 0) {
    ++repairs_;
    largest_repair_ns_ = std::max(largest_repair_ns_, early_ns);
    call->end_ns += early_ns;
    lane.delay_ns += early_ns;
  }
  lane.last_end_ns = call->end_ns;
  compensation_.End(*call);
  collectives_.End(call);
  call->has_ended = true;
  listener_.OnEnd(call);
  if (!recording::IsMpi(call->kind())) return;
  RankState& rank = ranks_[call->rank];
  rank.has_started_mpi = true;
  rank.has_ended_mpi |= call->about->name == "MPI_Finalize";
  rank.last_ns = std::max(rank.last_ns, call->shown_end_ns);
}

void Replay::Run(std::optional<std::int64_t> most_calls) {
  for (const Id thread : reader_.threads()) {
    ++ranks_[RankOf(thread)].threads;
    const profile::Thread& about = catalog_.threads[thread];
    const std::int64_t start_ns =
        std::clamp(about.start_ns, -profile::kLatestTraceNs, profile::kLatestTraceNs);
    Schedule(thread, Step::kOpen, clocks_.of_process[about.process].Align(start_ns));
  }
  for (std::int64_t calls = 0; !due_.empty() && calls != most_calls;) {
    const auto [due_ns, step, thread] = *due_.begin();
    due_.erase(due_.begin());
    const CallPtr& call = lanes_[thread].call;
    if (step == Step::kBegin) {
      Begin(call);
      ++calls;
    } else if (step == Step::kEnd && call->awaited > 0 && clocks_.most_repair_ns != 0) {
      Schedule(thread, Step::kGiveUp, due_ns + clocks_.most_repair_ns);
    } else {
      if (call) End(call);
      Fetch(thread);
    }
  }
  if (due_.empty()) messages_.Finish();
}

std::vector<std::string> Replay::Notes() const {
  std::vector<std::string> notes = clocks_.notes;
  if (repairs_ != 0 && (largest_repair_ns_ > 1000 || !notes.empty())) {
    notes.push_back(fmt::format(
        "{} calls would still have ended before what they waited for, and were moved by up to "
        "{:.3f} ms.",
        repairs_, 1e-6 * static_cast<double>(largest_repair_ns_)));
  }
  if (backward_messages_ != 0) {
    notes.push_back(fmt::format(
        "{} messages seem to arrive before they were sent, and were left so. MPI may have paired "
        "them otherwise, as when threads share a tag.",
        backward_messages_));
  }
  std::map<std::int32_t, std::int64_t> cut_short;
  for (const auto& [rank, state] : ranks_) {
    if (state.has_started_mpi && !state.has_ended_mpi) cut_short[rank] = state.last_ns;
  }
  if (!cut_short.empty()) {
    const auto first = std::ranges::min_element(cut_short, {}, [](auto& r) { return r.second; });
    notes.push_back(fmt::format(
        "The trace of rank {} ends at {:.3f} s, before MPI_Finalize{}. Calls that had not returned "
        "by then, and later waits for such a rank, are missing.",
        first->first, 1e-9 * static_cast<double>(first->second),
        cut_short.size() == 1 ? ""
                              : fmt::format(", as do those of {} more", cut_short.size() - 1)));
  }
  if (messages_.unmatched_receives() != 0) {
    notes.push_back(
        fmt::format("{} receives have no send in the trace, so their waits are missing.",
                    messages_.unmatched_receives()));
  }
  if (std::optional<std::string> note = compensation_.Note()) notes.push_back(*std::move(note));
  return notes;
}

}  // namespace stallprof::analysis
