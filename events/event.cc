#include "events/event.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <ctime>
#include <optional>

#include "events/pfm.h"
#include "events/rate.h"
#include "events/spelling.h"

namespace stallprof::events {
namespace {

// Primes, so that samples do not keep step with a loop.
constexpr std::uint64_t kDefaultPeriodNs = 3'999'971;
constexpr std::uint64_t kDefaultLaterPeriodNs = 9'999'991;
constexpr std::uint64_t kDefaultHertz = 251;
constexpr std::uint64_t kDefaultSoftwarePeriod = 31;

// Faster than this, a thread spends more time being sampled than running.
constexpr std::uint64_t kShortestPeriodNs = 50'000;

constexpr std::uint64_t kAccessFields =
    PERF_SAMPLE_ADDR | PERF_SAMPLE_WEIGHT | PERF_SAMPLE_DATA_SRC;

absl::Status Refusal(std::string_view name, std::string_view cause, std::string_view remedy) {
  return absl::InvalidArgumentError(fmt::format("cannot sample {}: {}.\n{}", name, cause, remedy));
}

absl::Status OpenFailure(std::string_view name, const perf_event_attr& attributes, int error,
                         const Machine& machine) {
  constexpr std::string_view kUseTimer = "Run without -e to find costly data from timer samples.";
  if (error == EACCES && machine.paranoid_level > 2) {
    return Refusal(name,
                   fmt::format("kernel.perf_event_paranoid is {}, which forbids perf events",
                               *machine.paranoid_level),
                   "Ask for `sysctl kernel.perf_event_paranoid=2`, or run without -e.");
  }
  if (error == EACCES || error == EPERM || error == ENOSYS) {
    return Refusal(name, "perf events are blocked here, as they are in most containers",
                   "Give the container CAP_PERFMON, or run without -e.");
  }
  perf_event_attr cycles{.type = PERF_TYPE_HARDWARE, .size = sizeof cycles};
  cycles.exclude_kernel = 1;
  if (attributes.type != PERF_TYPE_SOFTWARE && machine.try_open(cycles) != 0) {
    return Refusal(name, "this machine exposes no hardware counters, like most virtual machines",
                   kUseTimer);
  }
  return Refusal(name,
                 fmt::format("this CPU or kernel cannot sample it ({})", std::strerror(error)),
                 "Choose another event or other modifiers, or run without -e.");
}

absl::Status UnknownEvent(const std::string& name, const absl::Status& cause) {
  if (absl::IsUnavailable(cause)) {
    return Refusal(name, std::string(cause.message()), "Install libpfm4, or run without -e.");
  }
  std::vector<std::string> known = PfmEventNames();
  known.emplace_back(kDefaultEvent);
  const std::vector<std::string> nearest = NearestNames(name, known);
  const std::string remedy =
      nearest.empty()
          ? "Use time, a perf name such as cycles or page-faults, a libpfm4 name or a raw code."
          : fmt::format("The nearest names are: {}.", fmt::join(nearest, ", "));
  return Refusal(
      fmt::format("'{}'", name),
      absl::IsNotFound(cause) ? "no event here has that name" : std::string(cause.message()),
      remedy);
}

// The fields that every source of ours has.
perf_event_attr Completed(perf_event_attr attributes) {
  attributes.size = sizeof attributes;
  attributes.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU;
  attributes.disabled = 0;
  attributes.exclude_kernel = 1;  // A signal raised in a system call would interrupt it.
  attributes.exclude_hv = 1;
  attributes.use_clockid = 1;
  attributes.clockid = CLOCK_MONOTONIC;
  attributes.wakeup_events = 1;  // Also keeps PEBS from batching records.
  return attributes;
}

absl::StatusOr<std::uint64_t> TimePeriod(std::string_view name, std::optional<Rate> rate) {
  if (!rate) return kDefaultPeriodNs;
  const std::uint64_t period_ns =
      rate->unit == Rate::Unit::kHertz ? 1'000'000'000 / rate->value : rate->value;
  if (period_ns >= kShortestPeriodNs) return period_ns;
  return Refusal(name, fmt::format("a sample every {} ns would stall the program", period_ns),
                 "Use at most @f20000, or a period with its unit, such as @1ms.");
}

perf_event_attr ClockAttributes(std::uint64_t clock, std::uint64_t period_ns) {
  return Completed({.type = PERF_TYPE_SOFTWARE, .config = clock, .sample_period = period_ns});
}

// The POSIX timer is the cheaper, needs no permission and sees kernel time, but fires only on
// ticks.
absl::StatusOr<Event> ResolveTime(std::optional<Rate> rate, const Machine& machine) {
  const absl::StatusOr<std::uint64_t> period_ns = TimePeriod(kDefaultEvent, rate);
  if (!period_ns.ok()) return period_ns.status();
  Event event{kDefaultEvent, "timer", true, *period_ns};
  const bool needs_perf = rate && *period_ns < machine.tick_ns - machine.tick_ns / 100;
  if (needs_perf || !machine.timers_are_deferred) {
    const perf_event_attr clock = ClockAttributes(PERF_COUNT_SW_TASK_CLOCK, *period_ns);
    if (machine.try_open(clock) == 0) {
      event.attributes = {clock};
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

absl::Status SetRate(std::string_view name, std::optional<Rate> rate, const Machine& machine,
                     perf_event_attr& attributes) {
  if (!rate && attributes.sample_period != 0) {  // From libpfm4's own :period= or :freq=.
    rate = {attributes.freq != 0 ? Rate::Unit::kHertz : Rate::Unit::kEvents,
            attributes.sample_period};
  }
  if (!rate) {
    rate = attributes.type == PERF_TYPE_SOFTWARE ? Rate{Rate::Unit::kEvents, kDefaultSoftwarePeriod}
                                                 : Rate{Rate::Unit::kHertz, kDefaultHertz};
  }
  if (rate->unit == Rate::Unit::kNanoseconds) {
    return Refusal(name, "it counts events, so its period cannot be a time",
                   "Give a count (@32K) or a frequency (@f200).");
  }
  const std::uint64_t fastest =
      std::min(machine.max_sample_rate, 1'000'000'000 / kShortestPeriodNs);
  attributes.freq = rate->unit == Rate::Unit::kHertz ? 1 : 0;
  if (attributes.freq != 0 && rate->value > fastest) {
    return Refusal(name, fmt::format("{} Hz is too fast for this machine", rate->value),
                   fmt::format("Use at most @f{}.", fastest));
  }
  attributes.sample_period = rate->value;
  // With a fixed period, asking for this field makes a software event fire every time.
  if (attributes.freq != 0) attributes.sample_type |= PERF_SAMPLE_PERIOD;
  return absl::OkStatus();
}

absl::StatusOr<std::vector<perf_event_attr>> SoftwareSources(std::string_view name,
                                                             perf_event_attr attributes) {
  attributes.sample_type |= PERF_SAMPLE_ADDR;
  switch (attributes.config) {
    case PERF_COUNT_SW_PAGE_FAULTS: {
      // That event fires before the fault is handled, and a pending signal would abort it for ever.
      perf_event_attr major = attributes;
      attributes.config = PERF_COUNT_SW_PAGE_FAULTS_MIN;
      major.config = PERF_COUNT_SW_PAGE_FAULTS_MAJ;
      return std::vector{attributes, major};
    }
    case PERF_COUNT_SW_PAGE_FAULTS_MIN:
    case PERF_COUNT_SW_PAGE_FAULTS_MAJ:
    case PERF_COUNT_SW_ALIGNMENT_FAULTS:
    case PERF_COUNT_SW_EMULATION_FAULTS:
      return std::vector{attributes};
    default:
      return Refusal(name, "it never happens in user mode",
                     "Use `perf record` for events in the kernel.");
  }
}

// Addresses come only with precise sampling, so take as much of that as the event allows.
perf_event_attr MostPrecise(perf_event_attr attributes, const Machine& machine) {
  const unsigned asked = attributes.precise_ip;
  for (const unsigned level : {3U, 2U, 1U}) {
    perf_event_attr precise = attributes;
    precise.precise_ip = level & 3U;
    precise.sample_type |= kAccessFields;
    if (asked != 0 ? level == asked : level < 3 && machine.try_open(precise) == 0) return precise;
  }
  return attributes;
}

absl::StatusOr<Event> ResolvePerf(const std::string& name, std::optional<Rate> rate,
                                  const Machine& machine) {
  const std::string lower = absl::AsciiStrToLower(name);
  perf_event_attr encoded{};
  const absl::Status found = EncodeWithPfm(
      absl::StartsWith(lower, "0x") ? "r" + lower.substr(2) : lower, &encoded, sizeof encoded);
  if (!found.ok()) return UnknownEvent(name, found);
  const bool is_software = encoded.type == PERF_TYPE_SOFTWARE;
  if (encoded.type == PERF_TYPE_TRACEPOINT || encoded.exclude_user != 0 ||
      (encoded.exclude_kernel == 0 && absl::StrContains(lower, ":k"))) {
    return Refusal(name, "a signal raised in the kernel would interrupt the program's system calls",
                   "Sample user mode only, or use `perf record` for events in the kernel.");
  }

  const bool is_generic = encoded.type < PERF_TYPE_RAW;
  Event event{is_generic ? lower : name, is_software ? "software" : "hardware"};
  if (is_software && encoded.config <= PERF_COUNT_SW_TASK_CLOCK) {
    const absl::StatusOr<std::uint64_t> period_ns = TimePeriod(name, rate);
    if (!period_ns.ok()) return period_ns.status();
    event = {lower, "timer", true, *period_ns, 0, {ClockAttributes(encoded.config, *period_ns)}};
  } else {
    perf_event_attr attributes = Completed(encoded);
    if (absl::Status set = SetRate(name, rate, machine, attributes); !set.ok()) return set;
    event.period = attributes.freq != 0 ? 0 : attributes.sample_period;
    absl::StatusOr<std::vector<perf_event_attr>> sources =
        is_software ? SoftwareSources(name, attributes)
                    : std::vector{MostPrecise(attributes, machine)};
    if (!sources.ok()) return sources.status();
    event.attributes = *std::move(sources);
  }
  for (const perf_event_attr& attributes : event.attributes) {
    if (const int error = machine.try_open(attributes)) {
      return OpenFailure(name, attributes, error, machine);
    }
  }
  return event;
}

}  // namespace

absl::StatusOr<Event> ResolveEvent(std::string_view text, const Machine& machine) {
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
  return absl::EqualsIgnoreCase(name, kDefaultEvent) ? ResolveTime(rate, machine)
                                                     : ResolvePerf(name, rate, machine);
}

}  // namespace stallprof::events
