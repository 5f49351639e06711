#include "collect/attach/snapshot_plan.h"

#include <absl/strings/match.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "collect/attach/rings.h"
#include "collect/perf_data/event_list.h"
#include "collect/sampler_plan.h"

namespace stallprof::collect::attach {
namespace {

using events::Source;

perf_event_attr Inherited(perf_event_attr event) {
  event.inherit = 1;
  event.read_format = 0;
  event.wakeup_events = 0;
  // Before Linux 6.12 an inherited event cannot give its counts in a sample.
  event.sample_type &= ~std::uint64_t{PERF_SAMPLE_READ};
  return event;
}

perf_event_attr WithSnapshots(perf_event_attr event) {
  event.sample_id_all = 1;
  event.sample_type |=
      PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_TID | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
  event.sample_regs_user = kSnapshotRegisters;
  return event;
}

SnapshotSource Clock(std::uint64_t clock, std::uint64_t period_ns) {
  return {{WithSnapshots(Inherited(events::ClockEvent(clock, period_ns)))}};
}

// No signal is sent, so unlike the sampler's perf events it may fire in the kernel.
SnapshotSource TimeSource(const events::Event& event, const events::Machine& machine) {
  const bool is_named = event.name != events::kTimeEvent && event.name != "mem";
  if (is_named) return Clock(event.sources[0].sampled().config, event.period);
  SnapshotSource user_only = Clock(PERF_COUNT_SW_TASK_CLOCK, event.period);
  SnapshotSource with_kernel = user_only;
  with_kernel.members[0].exclude_kernel = 0;
  return machine.TryOpen(with_kernel.members[0]) == 0 ? with_kernel : user_only;
}

absl::Status CheckFit(const events::Event& event) {
  for (const Source& source : event.sources) {
    const bool is_spe =
        source.format == Source::Format::kSpe || source.format == Source::Format::kNeoverseSpe;
    const bool is_difference = std::ranges::any_of(source.factors, [](int f) { return f < 0; });
    if (!source.papi && !is_spe && !is_difference) continue;
    return events::Refusal(
        event.name + " from outside a program",
        source.papi ? "PAPI runs inside it"
        : is_spe    ? "SPE gives no stack snapshots"
                 : "it is a difference of counters, which only the program's own threads can read",
        "Choose another event, or start a dynamically linked build with `stallprof run`.");
  }
  return absl::OkStatus();
}

SnapshotSource CounterSource(const Source& source) {
  SnapshotSource made{.trigger = source.trigger,
                      .keeps_loads_only = source.format == Source::Format::kAnyOperation};
  for (const perf_event_attr& member : source.members) made.members.push_back(Inherited(member));
  made.members[made.trigger] = WithSnapshots(made.members[made.trigger]);
  if (!source.factors.empty()) made.weight_factor = source.factors[source.trigger];
  return made;
}

// `budget` is a share of CPU time.
void SlowDownAfterStart(SnapshotPlan& plan, double budget) {
  constexpr double kSampleCostNs =
      99'999.91;  // Assumed, for the kernel and the collector together.
  const auto later_ns = static_cast<std::uint64_t>(std::llround(kSampleCostNs / budget));
  if (later_ns <= plan.sources[0].members[0].sample_period) return;
  SnapshotSource starter = plan.sources[0];
  starter.is_starter = true;
  plan.sources[0].members[0].sample_period = later_ns;
  plan.sources.push_back(std::move(starter));
}

void PutClockFirst(SnapshotPlan& plan, const events::Plan& events,
                   const std::vector<std::string>& texts, double budget) {
  const auto clock = std::ranges::find_if(plan.sources, [&events](const SnapshotSource& source) {
    return events.events[*source.event].counts_time;
  });
  if (clock == plan.sources.end()) {
    plan.sources.insert(plan.sources.begin(), Clock(PERF_COUNT_SW_TASK_CLOCK, 0));
  } else {
    std::rotate(plan.sources.begin(), clock, clock + 1);
    if (absl::EqualsIgnoreCase(texts[*plan.sources[0].event], events::kTimeEvent)) {
      SlowDownAfterStart(plan, budget);
    }
  }
  perf_event_attr& first = plan.sources[0].members[0];
  first.mmap = first.mmap2 = first.mmap_data = first.comm = first.comm_exec = first.task = 1;
  first.inherit_stat = 1;
  if (first.exclude_kernel != 0) plan.user_only_period_ns = first.sample_period;
}

// A ring tells of its losses only when it is next written to. Since Linux 6.0 an event can be
// asked.
void CountLosses(SnapshotPlan& plan, const events::Machine& machine) {
  perf_event_attr probe = events::ClockEvent(PERF_COUNT_SW_TASK_CLOCK, 0);
  probe.read_format = perf_data::kFormatLost;
  if (machine.TryOpen(probe) != 0) return;
  for (SnapshotSource& source : plan.sources) {
    source.members[source.trigger].read_format = perf_data::kFormatLost;
  }
}

void DescribeMode(const SnapshotPlan& plan, bool wants_metrics, recording::Launch& launch) {
  launch.from_outside = true;
  launch.heap_tracked = false;
  if (launch.why_uncounted.empty()) {
    launch.why_uncounted = "counters are not read in a program that is sampled from outside";
  }
  launch.remarks.emplace_back(
      "Sampled from outside, by stack snapshots: there are no heap allocation sites (heap data is "
      "only [heap] or [anonymous]), leaks, regions or metrics.");
  for (const SnapshotSource& source : plan.sources) {
    if (!source.event) continue;
    recording::SampledEvent& event = launch.events[*source.event];
    event.sees_kernel = event.counts_time && source.members[source.trigger].exclude_kernel == 0;
    if (event.name == events::kTimeEvent && !event.sees_kernel && !source.is_starter) {
      launch.remarks.emplace_back(
          "Time in the kernel has no samples, which would take kernel.perf_event_paranoid=1 or "
          "CAP_PERFMON; the threads' times include it.");
    }
  }
  if (wants_metrics)
    launch.notes.emplace_back("-m has no effect on a program sampled from outside.");
}

}  // namespace

absl::StatusOr<SnapshotPlan> PlanSnapshots(const events::Request& request,
                                           recording::Launch& launch) {
  events::Resolver resolver(events::ThisMachine(),
                            events::WithRequestedFiles(events::FindMetricFiles(), request));
  const events::Machine& machine = resolver.machine();
  const perf_event_attr probe = Clock(PERF_COUNT_SW_TASK_CLOCK, 0).members[0];
  if (const int error = machine.TryOpen(probe)) {
    const events::Obstacle obstacle = events::ExplainOpenFailure(probe, error, machine);
    return absl::PermissionDeniedError(fmt::format("{}.\n{}", obstacle.cause, obstacle.remedy));
  }
  std::vector<std::string> texts = request.events;
  if (texts.empty()) texts.emplace_back(events::kTimeEvent);
  absl::StatusOr<events::Plan> wanted = events::MakePlan({texts}, resolver);
  if (!wanted.ok()) return wanted.status();

  SnapshotPlan plan;
  for (std::size_t i = 0; i < wanted->events.size(); ++i) {
    events::Event& event = wanted->events[i];
    if (absl::Status fit = CheckFit(event); !fit.ok()) return fit;
    const std::size_t first = plan.sources.size();
    if (event.counts_time) plan.sources.push_back(TimeSource(event, machine));
    for (Source& source : event.sources) {
      if (!event.counts_time) plan.sources.push_back(CounterSource(source));
      source.is_polled = false;
    }
    for (std::size_t j = first; j < plan.sources.size(); ++j) {
      plan.sources[j].event = static_cast<std::uint16_t>(i);
    }
    plan.is_fast |= !event.counts_time || event.period < 2'000'000;
  }
  PutClockFirst(plan, *wanted, texts, launch.budget);
  CountLosses(plan, machine);

  wanted->groups.clear();
  wanted->metrics.clear();
  launch.events.clear();
  launch.groups.clear();
  launch.metrics.clear();
  launch.notes.clear();
  launch.remarks.clear();
  Describe(*wanted, machine, launch);
  DescribeMode(plan, !request.groups.empty() && request.groups != std::vector<std::string>{"none"},
               launch);
  return plan;
}

}  // namespace stallprof::collect::attach
