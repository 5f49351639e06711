#include "collect/sampler_plan.h"

#include <fmt/format.h>

#include <algorithm>

#include "events/papi_event.h"

namespace stallprof::collect {
namespace {

using events::Source;
using recording::SourceConfig;

SourceConfig::Kind KindOf(Source::Format format) {
  switch (format) {
    case Source::Format::kAnyOperation:
      return SourceConfig::kPerfLoads;
    case Source::Format::kSpe:
      return SourceConfig::kSpe;
    case Source::Format::kNeoverseSpe:
      return SourceConfig::kNeoverseSpe;
    default:
      return SourceConfig::kPerfEvent;
  }
}

struct Lists {
  std::vector<SourceConfig> sources;
  std::vector<perf_event_attr> perf_events;
  std::vector<std::size_t> first_readings = {0};  // Of each group, and then their end.
};

// `config` has what comes from the source's event.
void AddSource(const Source& source, SourceConfig config, Lists& lists) {
  const auto narrow = [](std::size_t value) { return static_cast<std::uint8_t>(value); };
  config.kind = KindOf(source.format);
  config.is_polled = source.is_polled;
  if (source.is_polled) config.share_ppm = 0;  // It sends no signals, and so costs little.
  config.is_scaled = source.is_scaled && config.event != recording::kNoEvent;
  config.period = source.sampled().freq != 0 ? 0 : source.sampled().sample_period;
  config.first = narrow(lists.perf_events.size());
  config.size = narrow(source.members.size());
  config.trigger = narrow(source.trigger);
  for (std::size_t i = 0; i < std::min(source.members.size(), config.factors.size()); ++i) {
    const int own = i == source.trigger ? 1 : 0;
    config.factors[i] = static_cast<std::int16_t>(source.factors.empty() ? own : source.factors[i]);
  }
  if (source.group) {
    config.group = narrow(*source.group);
    config.first_reading = narrow(lists.first_readings[*source.group]);
    config.counted = narrow(lists.first_readings[*source.group + 1] - config.first_reading - 2);
  }
  lists.sources.push_back(config);
  lists.perf_events.insert(lists.perf_events.end(), source.members.begin(), source.members.end());
}

void AddPapiEvent(const events::Event& event, std::size_t index, recording::SamplerConfig& config) {
  recording::PapiEventConfig& added = config.papi_events[config.papi_event_count++];
  event.sources[0].papi->name.copy(added.name.data(), added.name.size() - 1);
  event.sources[0].papi->component.copy(added.component.data(), added.component.size() - 1);
  added.period = static_cast<std::int32_t>(event.period);
  added.event = static_cast<std::uint16_t>(index);
  added.records_registers = event.counts_time;
  config.papi_counter_overflows |= event.source == "hardware" && event.period != 0;
}

// Half of the budget is for samples, in equal parts for each event that can adapt. The other half
// is for the heap, the launcher, and the harm to the program's caches.
std::uint32_t ShareOfEachEvent(const events::Plan& plan, std::uint32_t budget_ppm) {
  const bool has_timer = std::ranges::any_of(
      plan.events, [](const events::Event& event) { return event.later_period != 0; });
  const auto others = std::ranges::count_if(plan.events, [](const events::Event& event) {
    return !event.rate_is_fixed && std::ranges::any_of(event.sources, [](const Source& source) {
      return !source.is_polled && !source.papi;
    });
  });
  const std::size_t parts = (has_timer ? 1 : 0) + others + plan.other_sources.size();
  return static_cast<std::uint32_t>(
      std::max<std::size_t>(budget_ppm / 2 / std::max<std::size_t>(parts, 1), 1));
}

// A budget above 1% keeps the timer nearer to its first rate.
std::uint64_t LaterPeriod(const events::Event& event, std::uint32_t budget_ppm) {
  constexpr std::uint32_t kOnePercent = 10'000;
  return std::max(event.period,
                  event.later_period * kOnePercent / std::max(budget_ppm, kOnePercent));
}

}  // namespace

absl::Status Configure(const events::Plan& plan, const events::Machine& machine,
                       recording::SamplerConfig& config) {
  if (absl::Status fit = events::CheckPapiEventsFit(plan.events); !fit.ok()) return fit;
  Lists lists;
  for (const events::CounterGroup& group : plan.groups) {
    lists.first_readings.push_back(lists.first_readings.back() + 2 + group.names.size());
  }
  bool is_fast = false;
  const std::uint32_t share_ppm = ShareOfEachEvent(plan, config.budget_ppm);
  for (std::size_t i = 0; i < plan.events.size(); ++i) {
    const events::Event& event = plan.events[i];
    const bool adapts = event.sources.empty() ? event.later_period != 0 : !event.rate_is_fixed;
    const SourceConfig timer{.kind = SourceConfig::kCpuTimer,
                             .record_registers = event.counts_time,
                             .event = static_cast<std::uint16_t>(i),
                             .period = event.period,
                             .later_period = LaterPeriod(event, config.budget_ppm),
                             .share_ppm = adapts ? share_ppm : 0};
    if (event.sources.empty()) lists.sources.push_back(timer);
    for (const Source& source : event.sources) {
      source.papi ? AddPapiEvent(event, i, config) : AddSource(source, timer, lists);
    }
    // What a fixed period will come to is not known.
    const bool is_slow_frequency =
        !event.sources.empty() && std::ranges::all_of(event.sources, [](const Source& source) {
          return !source.papi && source.sampled().freq != 0 &&
                 source.sampled().sample_period < 1000;
        });
    is_fast |= event.counts_time ? event.period < machine.tick_ns / 2 : !is_slow_frequency;
  }
  SourceConfig unnamed{
      .kind = SourceConfig::kCpuTimer, .event = recording::kNoEvent, .period = machine.tick_ns};
  if (plan.needs_timer) lists.sources.push_back(unnamed);
  unnamed.share_ppm = share_ppm;
  for (const Source& source : plan.other_sources) AddSource(source, unnamed, lists);
  if (lists.sources.size() > config.sources.size() ||
      lists.perf_events.size() > config.perf_events.size() ||
      std::ranges::any_of(lists.sources, [](const SourceConfig& source) {
        return source.size > recording::kMaxGroupEvents;
      })) {
    return absl::InvalidArgumentError(fmt::format(
        "too many events: a thread can have {} in all, in {} groups of up to {}.\nSpread them over "
        "several runs.",
        config.perf_events.size(), config.sources.size(), recording::kMaxGroupEvents));
  }
  std::ranges::copy(lists.sources, config.sources.begin());
  std::ranges::copy(lists.perf_events, config.perf_events.begin());
  config.source_count = static_cast<std::uint32_t>(lists.sources.size());
  config.readings = static_cast<std::uint32_t>(lists.first_readings.back());
  config.tick_ns = machine.tick_ns;
  config.ring_bytes = is_fast ? 1 << 20 : lists.sources.size() > 1 ? 1 << 18 : 1 << 17;
  if (config.trace_limit_bytes != 0) config.ring_bytes = 1 << 20;
  config.ring_count = recording::kMaxRings;
  return absl::OkStatus();
}

void Describe(const events::Plan& plan, const events::Machine& machine, recording::Launch& launch) {
  for (const events::Event& event : plan.events) {
    launch.events.push_back({event.name, event.source, event.counts_time, event.sources.empty(),
                             event.period, event.data_source});
    if (!event.remark.empty()) {
      launch.remarks.push_back(event.remark);
    } else if (std::ranges::any_of(event.sources, &Source::is_polled)) {
      launch.remarks.push_back(fmt::format(
          "Samples of {} are collected in batches here, so each has its function but no callers.",
          event.name));
    }
  }
  for (const events::CounterGroup& group : plan.groups) {
    std::vector<std::string>& sources =
        launch.groups.emplace_back(recording::CounterGroup{group.names}).sources;
    for (const perf_event_attr& event : group.events) {
      sources.emplace_back(event.type == PERF_TYPE_SOFTWARE ? "software" : "hardware");
    }
  }
  for (const events::Definition& metric : plan.metrics) {
    launch.metrics.push_back({metric.name, metric.formula, metric.unit, metric.reason});
  }
  const events::Cpu cpu = machine.Identify();
  launch.cpu = cpu.id;
  launch.sve_bits = cpu.sve_bits;
  launch.threads_per_core = cpu.threads_per_core;
  launch.why_uncounted = plan.why_uncounted;
  launch.notes.insert(launch.notes.end(), plan.notes.begin(), plan.notes.end());
  launch.remarks.insert(launch.remarks.end(), plan.remarks.begin(), plan.remarks.end());
}

}  // namespace stallprof::collect
