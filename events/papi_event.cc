#include "events/papi_event.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <climits>
#include <initializer_list>

#include "events/papi_components.h"
#include "events/papi_probe.h"
#include "events/spelling.h"
#include "recording/segment.h"

namespace stallprof::events {
namespace {

constexpr const char* kPrefix = "papi::";
constexpr const char* kPapiListRemedy =
    "See PAPI's events with `papi_avail` and `papi_native_avail`.";

// What the probe found. The last four are of the perf event, where there is one.
struct Trial {
  std::string name;
  std::string component;
  bool is_count;
  bool can_overflow;
  std::uint64_t type;
  std::uint64_t config;
  bool is_own_user_mode;
  bool has_own_period;

  bool IsSoftware() const { return type == PERF_TYPE_SOFTWARE || type == PERF_TYPE_TRACEPOINT; }
  bool IsAnyOf(std::initializer_list<std::uint64_t> software_events) const {
    return type == PERF_TYPE_SOFTWARE && std::ranges::count(software_events, config) != 0;
  }
  bool IsClock() const { return IsAnyOf({PERF_COUNT_SW_CPU_CLOCK, PERF_COUNT_SW_TASK_CLOCK}); }
};

std::uint64_t NumberAt(const ProbeLine& line, std::size_t index) {
  std::uint64_t number = 0;
  return index < line.size() && absl::SimpleAtoi(line[index], &number) ? number : 0;
}

absl::Status UnknownEvent(const std::string& name, const std::string& bare) {
  std::vector<std::string> known;
  for (const ProbeLine& line : AskPapi({"names"}).value_or(std::vector<ProbeLine>())) {
    known.push_back(line.back());
  }
  const std::vector<std::string> nearest = NearestNames(bare, known);
  return Refusal(fmt::format("'{}'", name), "PAPI has no event of that name here",
                 nearest.empty() ? kPapiListRemedy
                                 : fmt::format("The nearest names are: {}{}.", kPrefix,
                                               fmt::join(nearest, std::string(", ") + kPrefix)));
}

absl::Status Refused(const std::string& name, const ProbeLine& line, const Machine& machine) {
  const auto error = static_cast<int>(NumberAt(line, 2));
  if (error == 0) {
    return Refusal(name, fmt::format("PAPI cannot count it ({})", line[1]), kPapiListRemedy);
  }
  const Obstacle obstacle =
      ExplainOpenFailure({.type = static_cast<std::uint32_t>(NumberAt(line, 3))}, error, machine);
  return Refusal(name, "PAPI cannot add it, since " + obstacle.cause, obstacle.remedy);
}

absl::StatusOr<Trial> Try(const std::string& name, const Machine& machine) {
  const std::string bare = name.substr(std::string_view(kPrefix).size());
  if (bare.size() >= recording::kPapiNameBytes) {
    return Refusal(name, "its name is too long", "Give it to -e without papi::.");
  }
  absl::StatusOr<std::vector<ProbeLine>> lines = AskPapi({"try", bare});
  if (!lines.ok()) {
    return Refusal(name, std::string(lines.status().message()),
                   "Install PAPI (libpapi-dev) and build stallprof again, or leave out papi::, "
                   "since the common presets work without it.");
  }
  ProbeLine& line = lines->back();
  line.resize(std::max<std::size_t>(line.size(), 3));
  if (line[0] == "unknown") return UnknownEvent(name, bare);
  if (line[0] == "undefined") {
    return Refusal(name, "PAPI does not define it for this CPU", kPapiListRemedy);
  }
  if (line[0] == "disabled") {
    return Refusal(name, fmt::format("PAPI's {} component is disabled ({})", line[1], line[2]),
                   "See `papi_component_avail`. Without papi::, the common presets need no PAPI.");
  }
  if (line[0] != "event") return Refused(name, line, machine);
  return Trial{
      line[1],           line[2],           NumberAt(line, 3) != 0, NumberAt(line, 4) != 0,
      NumberAt(line, 5), NumberAt(line, 6), NumberAt(line, 7) != 0, NumberAt(line, 8) != 0};
}

// For events that PAPI accepts, but that would give zeros or nonsense.
absl::Status CheckMeaning(const std::string& name, const Trial& trial) {
  const PapiValue kind = KindOfPapiValue(trial.component, trial.name);
  if (kind == PapiValue::kProgramsOwn) {
    return Refusal(name,
                   fmt::format("the {} component counts through the program's own libraries, from "
                               "which stallprof keeps PAPI apart",
                               trial.component),
                   "Call PAPI from the program itself.");
  }
  if (!trial.is_count || kind == PapiValue::kReading) {
    return Refusal(name, "it is a reading, and not a count that adds up",
                   "Choose an event that counts, such as energy rather than power.");
  }
  if (trial.has_own_period) {
    return Refusal(name, "PAPI would take its period for its own", "Give the rate after an @.");
  }
  if (trial.is_own_user_mode &&
      trial.IsAnyOf({PERF_COUNT_SW_CONTEXT_SWITCHES, PERF_COUNT_SW_CPU_MIGRATIONS})) {
    return Refusal(name, "it never happens in user mode",
                   "Add :k=1 to count it in the kernel, where that is allowed.");
  }
  return absl::OkStatus();
}

// A clause, or empty if the event may overflow.
std::string WhyCounted(const Trial& trial) {
  if (trial.IsAnyOf({PERF_COUNT_SW_PAGE_FAULTS})) return "a signal would abort the fault";
  if (!trial.can_overflow) return "PAPI cannot make it overflow";
  if (!trial.is_own_user_mode || trial.type == PERF_TYPE_TRACEPOINT) {
    return "a signal raised in the kernel would interrupt system calls";
  }
  return "";
}

// PAPI cannot adjust a period, so this guesses from the name what a busy thread does in a second.
std::uint64_t LikelyEventsPerSecond(const Trial& trial) {
  if (trial.IsClock()) return 1'000'000'000;
  if (trial.IsSoftware()) return 31 * kDefaultHertz;
  const std::string name = absl::AsciiStrToUpper(trial.name);
  const auto has = [&name](std::initializer_list<const char*> parts) {
    return std::ranges::any_of(parts, [&](const char* it) { return absl::StrContains(name, it); });
  };
  const bool is_miss_preset = name.starts_with("PAPI_") && name.ends_with('M');
  if (is_miss_preset || has({"MISS", "MISP", "_MSP", "REFILL"})) return 25'000'000;
  const bool is_commonest = has({"CYC", "CLK", "PAPI_TOT_", "INST_RETIRED", "RETIRED_INSTR"}) ||
                            name.ends_with("::INSTRUCTIONS");
  return is_commonest ? 2'500'000'000 : 250'000'000;
}

std::uint64_t PrimeAtMost(std::uint64_t number) {
  for (; number > 3; --number) {
    std::uint64_t divisor = 2;
    while (divisor * divisor <= number && number % divisor != 0) ++divisor;
    if (divisor * divisor > number) break;
  }
  return std::max<std::uint64_t>(number, 1);
}

absl::Status ChoosePeriod(const Trial& trial, std::optional<Rate> rate, Event& event) {
  if (rate && rate->unit == Rate::Unit::kNanoseconds && !trial.IsClock()) {
    return Refusal(event.name, "it counts events, so its period cannot be a time",
                   "Give a count (@32K) or a frequency (@f200).");
  }
  const std::uint64_t per_second = LikelyEventsPerSecond(trial);
  const bool is_chosen = !rate || rate->unit == Rate::Unit::kHertz;
  const std::uint64_t hertz = rate ? rate->value : kDefaultHertz;
  event.period =
      is_chosen ? PrimeAtMost(std::min<std::uint64_t>(per_second / hertz, INT_MAX)) : rate->value;
  // With less, the handler's own events would raise the next signal before it has returned.
  const std::uint64_t shortest = trial.IsClock() ? kShortestPeriodNs - 1 : per_second / 250'000;
  if (event.period < shortest) {
    return Refusal(event.name, fmt::format("a period of {} would stall the program", event.period),
                   fmt::format("Use at least @{}.", shortest + (trial.IsClock() ? 1 : 0)));
  }
  if (event.period > INT_MAX) {
    return Refusal(event.name, "PAPI takes no period that long",
                   fmt::format("Use at most @{}.", INT_MAX));
  }
  if (is_chosen && !trial.IsClock()) {
    event.note = fmt::format(
        "{} is sampled every {} events, a guess at {} Hz, since PAPI takes a fixed period. Give "
        "another with @PERIOD.",
        event.name, event.period, hertz);
  }
  return absl::OkStatus();
}

}  // namespace

bool IsPapiEventName(std::string_view name) {
  return absl::StartsWithIgnoreCase(std::string(name), kPrefix);
}

absl::StatusOr<Event> ResolvePapiEvent(const std::string& name, std::optional<Rate> rate,
                                       const Machine& machine) {
  const absl::StatusOr<Trial> trial = Try(name, machine);
  if (!trial.ok()) return trial.status();
  Event event{kPrefix + trial->name};
  if (absl::Status meant = CheckMeaning(event.name, *trial); !meant.ok()) return meant;
  Source& source = event.sources.emplace_back();
  source.papi = {trial->name, trial->component};
  const bool is_kernels = trial->IsSoftware() || trial->component == "io" ||
                          trial->component == "net" || trial->component == "lustre" ||
                          trial->component == "stealtime";
  event.source = trial->IsClock() ? "timer" : is_kernels ? "software" : "hardware";

  const std::string why_counted = WhyCounted(*trial);
  if (why_counted.empty()) {
    event.counts_time = trial->IsClock();
    if (absl::Status chosen = ChoosePeriod(*trial, rate, event); !chosen.ok()) return chosen;
    return event;
  }
  source.is_polled = trial->component == recording::kPapiCpuComponent;
  event.remark =
      source.is_polled
          ? fmt::format(
                "{} is read at timer samples, and each weighs what was counted since the "
                "last, because {}.",
                event.name, why_counted)
          : fmt::format(
                "{} has no call paths: it is read only when a thread or the program ends, "
                "in the first process of each rank.",
                event.name);
  if (KindOfPapiValue(trial->component, trial->name) == PapiValue::kWrappingEnergy) {
    event.remark +=
        " Its total is too low if over 65 kJ (5 minutes at 200 W) were used between two reads, "
        "on a CPU whose register wraps there.";
  }
  if (rate) event.note = fmt::format("{} is counted, so its rate has no effect.", event.name);
  return event;
}

absl::Status CheckPapiEventsFit(const std::vector<Event>& events) {
  std::vector<std::string> question = {"try"};
  std::vector<std::string> names;
  for (const Event& event : events) {
    if (event.sources.empty() || !event.sources[0].papi) continue;
    question.push_back(event.sources[0].papi->name);
    names.push_back(event.name);
  }
  if (names.size() < 2) return absl::OkStatus();
  std::string cause = fmt::format("a run can have {} events of PAPI", recording::kMaxPapiEvents);
  if (names.size() <= recording::kMaxPapiEvents) {
    const absl::StatusOr<std::vector<ProbeLine>> lines = AskPapi(question);
    if (lines.ok() && lines->back()[0] == "event") return absl::OkStatus();
    cause = lines.ok() ? "PAPI cannot count them at once" : std::string(lines.status().message());
  }
  return Refusal(fmt::format("{} together", fmt::join(names, ", ")), cause,
                 "Spread them over several runs, or leave out papi:: so that they take turns.");
}

}  // namespace stallprof::events
