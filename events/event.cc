#include "events/event.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "events/papi_event.h"
#include "events/pfm.h"
#include "events/precise.h"
#include "events/preset.h"
#include "events/spelling.h"

namespace stallprof::events {
namespace {

// Primes, so that samples do not keep step with a loop.
constexpr std::uint64_t kDefaultPeriodNs = 3'999'971;
constexpr std::uint64_t kDefaultLaterPeriodNs = 9'999'991;
constexpr std::uint64_t kDefaultSoftwarePeriod = 31;

constexpr Rate kDefaultHardwareRate{Rate::Unit::kHertz, kDefaultHertz};

absl::Status RefusalFor(std::string_view name, const Obstacle& obstacle) {
  return Refusal(
      name, obstacle.cause,
      obstacle.remedy + " Without -e, costly code and data are found from timer samples.");
}

absl::StatusOr<Event> Opened(absl::StatusOr<Event> event, const Machine& machine) {
  if (!event.ok()) return event;
  for (const Source& source : event->sources) {
    if (const int error = machine.try_open(source.members, false)) {
      return RefusalFor(event->name, ExplainOpenFailure(source.sampled(), error, machine));
    }
  }
  if (event->source == "hardware" && event->sources.size() == 1) {
    event->data_source = ImpliedDataSource(event->sources[0].sampled(), machine);
  }
  if (event->source == "hardware" && machine.CorePmus().size() > 1 &&
      !IsGenericHardware(event->sources[0].sampled())) {
    event->note = fmt::format("{} is sampled on the performance cores only.", event->name);
  }
  return event;
}

absl::StatusOr<std::uint64_t> TimePeriod(std::string_view name, std::optional<Rate> rate) {
  if (!rate) return kDefaultPeriodNs;
  const std::uint64_t period_ns =
      rate->unit == Rate::Unit::kHertz ? 1'000'000'000 / rate->value : rate->value;
  if (period_ns >= kShortestPeriodNs) return period_ns;
  return Refusal(name, fmt::format("a sample every {} ns would stall the program", period_ns),
                 "Use at most @f20000, or a period with its unit, such as @1ms.");
}

// The POSIX timer is the cheaper, needs no permission and sees kernel time, but fires only on
// ticks.
absl::StatusOr<Event> ResolveTime(const char* name, std::optional<Rate> rate,
                                  const Machine& machine) {
  const absl::StatusOr<std::uint64_t> period_ns = TimePeriod(name, rate);
  if (!period_ns.ok()) return period_ns.status();
  Event event{name, "timer", true, *period_ns};
  const bool needs_perf = rate && *period_ns < machine.tick_ns - machine.tick_ns / 100;
  if (needs_perf || !machine.timers_are_deferred) {
    const perf_event_attr clock = ClockEvent(PERF_COUNT_SW_TASK_CLOCK, *period_ns);
    if (machine.TryOpen(clock) == 0) {
      event.sources = {{{clock}}};
      return event;
    }
  }
  if (*period_ns < machine.tick_ns - machine.tick_ns / 100) event.period = machine.tick_ns;
  // Short runs need every tick to show anything; long ones have samples to spare.
  if (!rate) event.later_period = std::max(kDefaultLaterPeriodNs, event.period);
  if (needs_perf) {
    event.note = fmt::format(
        "Time was sampled at {} Hz, the kernel's tick, because faster rates need perf events, "
        "which are not allowed here.",
        1'000'000'000 / machine.tick_ns);
  }
  return event;
}

absl::StatusOr<std::vector<Source>> SoftwareSources(std::string_view name, perf_event_attr event) {
  event.sample_type |= PERF_SAMPLE_ADDR;
  switch (event.config) {
    case PERF_COUNT_SW_PAGE_FAULTS: {
      // That event fires before the fault is handled, and a pending signal would abort it for ever.
      perf_event_attr major = event;
      event.config = PERF_COUNT_SW_PAGE_FAULTS_MIN;
      major.config = PERF_COUNT_SW_PAGE_FAULTS_MAJ;
      return std::vector{Source{{event}}, Source{{major}}};
    }
    case PERF_COUNT_SW_PAGE_FAULTS_MIN:
    case PERF_COUNT_SW_PAGE_FAULTS_MAJ:
    case PERF_COUNT_SW_ALIGNMENT_FAULTS:
    case PERF_COUNT_SW_EMULATION_FAULTS:
      return std::vector{Source{{event}}};
    default:
      return Refusal(name, "it never happens in user mode",
                     "Use `perf record` for events in the kernel.");
  }
}

// A name that is known to no one here may only be unknown because there are no counters.
std::optional<Obstacle> LackOfCounters(const Machine& machine) {
  const perf_event_attr cycles = ForCounting({.type = PERF_TYPE_HARDWARE});
  const int error = machine.TryOpen(cycles);
  return error == 0 ? std::nullopt : std::optional(ExplainOpenFailure(cycles, error, machine));
}

}  // namespace

Resolver::Resolver(Machine machine, MetricFiles files)
    : machine_(std::move(machine)), files_(std::move(files)) {}

const absl::StatusOr<MetricBook>& Resolver::book() {
  if (!book_) book_ = LoadMetricBook(machine_.Identify(), files_);
  return *book_;
}

const absl::StatusOr<std::vector<PapiPreset>>& Resolver::papi_presets() {
  if (papi_presets_) return *papi_presets_;
  if (machine_.Identify().id == ThisMachine().Identify().id) {
    return papi_presets_.emplace(ListPapiPresets());
  }
  return papi_presets_.emplace(absl::UnavailableError("PAPI knows only the CPU that it runs on"));
}

absl::Status Resolver::UnknownEvent(const std::string& name, const absl::Status& cause) {
  if (absl::IsUnavailable(cause)) {
    return Refusal(name, std::string(cause.message()), "Install libpfm4, or run without -e.");
  }
  std::vector<std::string> known = PfmEventNames();
  known.insert(known.end(), {kTimeEvent, kMemoryEvent});
  if (book().ok()) {
    for (const Definition& preset : book()->presets) known.push_back(preset.name);
    for (const auto& [event, definition] : book()->events) known.push_back(event);
  }
  if (IsPresetName(name) && papi_presets().ok()) {
    for (const PapiPreset& preset : *papi_presets()) {
      if (preset.reason.empty() && std::ranges::count(known, preset.name) == 0) {
        known.push_back(preset.name);
      }
    }
  }
  const std::string remedy = NearestOr(name, known, "See the names with `stallprof events`.");
  std::string why =
      absl::IsNotFound(cause) ? "no event here has that name" : std::string(cause.message());
  if (const std::optional<Obstacle> lack = LackOfCounters(machine_)) why += ", and " + lack->cause;
  return Refusal(fmt::format("'{}'", name), why, remedy);
}

// The metric files know some names on CPUs that are newer than libpfm4.
absl::StatusOr<perf_event_attr> Resolver::EncodeNamed(const std::string& name) {
  absl::StatusOr<perf_event_attr> encoded = Encode(name);
  if (encoded.ok()) return encoded;
  if (!book().ok()) return book().status();
  std::string key = absl::AsciiStrToLower(name);
  std::ranges::replace(key, ':', '.');
  const auto defined = book()->events.find(key);
  if (defined != book()->events.end()) encoded = Encode(defined->second.code);
  return encoded.ok() ? encoded : UnknownEvent(name, encoded.status());
}

absl::StatusOr<Event> Resolver::ResolvePerf(const std::string& name, std::optional<Rate> rate) {
  const absl::StatusOr<perf_event_attr> encoded = EncodeNamed(name);
  if (!encoded.ok()) return encoded.status();
  const std::string lower = absl::AsciiStrToLower(name);
  if (encoded->type == PERF_TYPE_TRACEPOINT || encoded->exclude_user != 0 ||
      (encoded->exclude_kernel == 0 && absl::StrContains(lower, ":k"))) {
    return Refusal(name, "a signal raised in the kernel would interrupt the program's system calls",
                   "Sample user mode only, or use `perf record` for events in the kernel.");
  }
  const bool is_software = encoded->type == PERF_TYPE_SOFTWARE;
  if (is_software && encoded->config <= PERF_COUNT_SW_TASK_CLOCK) {
    const absl::StatusOr<std::uint64_t> period_ns = TimePeriod(name, rate);
    if (!period_ns.ok()) return period_ns.status();
    return Event{lower,      "timer", true,
                 *period_ns, 0,       {{{ClockEvent(encoded->config, *period_ns)}}}};
  }
  if (!rate && encoded->sample_period != 0) {  // From libpfm4's own :period= or :freq=.
    rate = {encoded->freq != 0 ? Rate::Unit::kHertz : Rate::Unit::kEvents, encoded->sample_period};
  }
  if (!rate) {
    rate = is_software ? Rate{Rate::Unit::kEvents, kDefaultSoftwarePeriod} : kDefaultHardwareRate;
  }
  perf_event_attr sampled = ForSampling(*encoded);
  if (absl::Status set = SetRate(name, *rate, machine_, sampled); !set.ok()) return set;
  absl::StatusOr<std::vector<Source>> sources =
      is_software ? SoftwareSources(name, sampled) : MostPrecise(sampled, machine_);
  if (!sources.ok()) return sources.status();
  return Event{encoded->type < PERF_TYPE_RAW ? lower : name,
               is_software ? "software" : "hardware",
               false,
               sampled.freq != 0 ? 0 : sampled.sample_period,
               0,
               *std::move(sources)};
}

// Our own files come first, so that the common presets need no PAPI and agree with the metrics.
absl::StatusOr<Event> Resolver::ResolvePreset(const std::string& name, std::optional<Rate> rate) {
  if (!book().ok()) return book().status();
  const std::string upper = absl::AsciiStrToUpper(name);
  absl::StatusOr<std::vector<PresetTerm>> terms = FindPreset(upper, *book());
  const bool is_ours = !absl::IsNotFound(terms.status());
  const std::optional<Obstacle> lack = LackOfCounters(machine_);
  if (is_ours && lack) return RefusalFor(upper, *lack);
  if (!terms.ok() && papi_presets().ok()) {
    const auto preset = std::ranges::find(*papi_presets(), upper, &PapiPreset::name);
    if (preset != papi_presets()->end()) {
      if (lack) return RefusalFor(upper, *lack);
      if (preset->reason.empty()) {
        terms = preset->terms;
      } else if (!is_ours) {
        terms = Refusal(upper, preset->reason,
                        "See what can be used here with `stallprof events PAPI`.");
      }
    }
  }
  if (absl::IsNotFound(terms.status())) {
    return UnknownEvent(name, papi_presets().ok()
                                  ? terms.status()
                                  : absl::InvalidArgumentError(fmt::format(
                                        "the metric files define no such preset, and {}",
                                        std::string(papi_presets().status().message()))));
  }
  if (!terms.ok()) return terms.status();
  return SamplePreset(upper, *std::move(terms), rate.value_or(kDefaultHardwareRate), machine_);
}

absl::StatusOr<Event> Resolver::ResolveMemory(std::optional<Rate> rate) const {
  absl::StatusOr<Event> loads = ResolveLoads(rate, machine_);
  if (!absl::IsUnavailable(loads.status())) return loads;
  const bool counts_loads = rate && rate->unit == Rate::Unit::kEvents;
  absl::StatusOr<Event> timer =
      ResolveTime(kMemoryEvent, counts_loads ? std::nullopt : rate, machine_);
  if (!timer.ok()) return timer;
  timer->note =
      fmt::format("mem comes from timer samples{}, with no latencies or levels: {}.{}{}",
                  counts_loads ? " at their own rate" : "", std::string(loads.status().message()),
                  timer->note.empty() ? "" : " ", timer->note);
  return timer;
}

absl::StatusOr<Event> Resolver::Resolve(std::string_view text) {
  const std::size_t at = text.rfind('@');
  const std::string name(text.substr(0, at));
  std::optional<Rate> rate;
  if (at != std::string_view::npos) {
    const absl::StatusOr<Rate> parsed = ParseRate(text.substr(at + 1));
    if (!parsed.ok()) {
      return absl::InvalidArgumentError(
          fmt::format("cannot sample {}: {}", name, std::string(parsed.status().message())));
    }
    rate = *parsed;
  }
  if (absl::StrContains(name, ',')) {  // libpfm4 would quietly take the first.
    return Refusal(name, "one -e names one event", "Repeat -e for each event.");
  }
  if (absl::EqualsIgnoreCase(name, kTimeEvent)) return ResolveTime(kTimeEvent, rate, machine_);
  if (absl::EqualsIgnoreCase(name, kMemoryEvent)) return ResolveMemory(rate);
  if (IsPapiEventName(name)) return ResolvePapiEvent(name, rate, machine_);
  return Opened(IsPresetName(name) ? ResolvePreset(name, rate) : ResolvePerf(name, rate), machine_);
}

}  // namespace stallprof::events
