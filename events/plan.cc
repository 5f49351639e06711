#include "events/plan.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "events/formula.h"
#include "events/precise.h"
#include "events/spelling.h"
#include "os/errors.h"

namespace stallprof::events {
namespace {

constexpr const char* kNoGroup = "none";

bool NamesFile(const std::string& text) {
  return absl::StrContains(text, '/') || absl::EndsWithIgnoreCase(text, ".toml");
}

const Definition* FindDefinition(const std::string& name, const MetricBook& book) {
  for (const std::vector<Definition>* list : {&book.metrics, &book.presets}) {
    for (const Definition& definition : *list) {
      if (absl::EqualsIgnoreCase(definition.name, name)) return &definition;
    }
  }
  return nullptr;
}

// The metrics and events that -m means by `text`.
absl::StatusOr<std::vector<std::string>> MembersOf(const std::string& text,
                                                   const MetricBook& book) {
  std::vector<std::string> known = {kNoGroup};
  for (const MetricGroup& group : book.groups) {
    if (NamesFile(text) ? group.name == text : absl::EqualsIgnoreCase(group.name, text)) {
      return group.members;
    }
    if (!NamesFile(group.name)) known.push_back(group.name);
  }
  if (const Definition* definition = FindDefinition(text, book))
    return std::vector{definition->name};
  const std::string lower = absl::AsciiStrToLower(text);
  if (book.events.contains(lower)) return std::vector{lower};
  if (lower == kNoGroup) return std::vector<std::string>();
  if (absl::StrContains(text, ',')) {
    return absl::InvalidArgumentError(
        fmt::format("cannot count '{}': one -m names one group.\nRepeat -m for each.", text));
  }
  const std::string groups = fmt::format("The groups are: {}.", fmt::join(known, ", "));
  for (const Definition& metric : book.metrics) known.push_back(metric.name);
  const std::vector<std::string> nearest = NearestNames(text, known);
  return absl::InvalidArgumentError(fmt::format(
      "cannot count '{}': no group, metric or event has that name.\n{}", text,
      nearest.empty() ? groups : fmt::format("Did you mean {}? {}", nearest[0], groups)));
}

class Planner {
 public:
  Planner(const Request& request, Resolver& resolver)
      : request_(request), resolver_(resolver), machine_(resolver.machine()) {}

  absl::StatusOr<Plan> Make() {
    const std::vector<std::string> time_alone = {kTimeEvent};
    for (const std::string& text : request_.events.empty() ? time_alone : request_.events) {
      if (absl::Status added = AddEvent(text); !added.ok()) return added;
    }
    ProbeCounters();
    if (absl::Status counted = CountMetrics(); !counted.ok()) return counted;
    std::size_t first_clocked_group = 0;
    if (request_.events.empty() && plan_.why_uncounted.empty()) {
      first_clocked_group = AddDefaultCycles() ? 1 : 0;
      AddDefaultLoads();
    }
    for (std::size_t group = first_clocked_group; group < plan_.groups.size(); ++group) {
      for (Source& source : SourcesOf(plan_.groups[group], machine_)) {
        source.group = group;
        plan_.other_sources.push_back(std::move(source));
      }
    }
    ShareTimer();
    ServePolledSources();
    return std::move(plan_);
  }

 private:
  absl::Status AddEvent(const std::string& text) {
    absl::StatusOr<Event> event = resolver_.Resolve(text);
    if (!event.ok()) return event.status();
    for (const Event& earlier : plan_.events) {
      if (!absl::EqualsIgnoreCase(earlier.name, event->name)) continue;
      return absl::InvalidArgumentError(
          fmt::format("{} is given twice.\nKeep one -e for it.", event->name));
    }
    if (!event->note.empty()) plan_.notes.push_back(event->note);
    const std::string lower = absl::AsciiStrToLower(text);
    event->rate_is_fixed =
        std::ranges::any_of(std::array{"@", ":period=", ":freq="},
                            [&lower](const char* mark) { return absl::StrContains(lower, mark); });
    plan_.events.push_back(*std::move(event));
    return absl::OkStatus();
  }

  void ProbeCounters() {
    const perf_event_attr cycles = ForCounting({.type = PERF_TYPE_HARDWARE});
    int error = machine_.TryOpen(cycles);
    if (error == 0 && !machine_.IsHybrid()) error = machine_.try_open({&cycles, 1}, true);
    if (error != 0) plan_.why_uncounted = ExplainOpenFailure(cycles, error, machine_).cause;
  }

  // Counting less leaves the counters to the hardware events that were asked for.
  std::vector<std::string> WantedGroups() const {
    if (!request_.groups.empty() || !plan_.why_uncounted.empty()) return request_.groups;
    const bool samples_hardware = std::ranges::any_of(plan_.events, [](const Event& event) {
      return event.source == "hardware" && event.name != kMemoryEvent;
    });
    return {samples_hardware ? "instructions" : "basic"};
  }

  absl::Status CountMetrics() {
    const bool was_asked = !request_.groups.empty();
    const std::vector<std::string> wanted = WantedGroups();
    if (wanted.empty()) return absl::OkStatus();
    const absl::StatusOr<MetricBook>& book = resolver_.book();
    if (!book.ok() && was_asked) return book.status();
    if (!book.ok()) {
      plan_.notes.push_back("No metrics are counted: " + os::OneLine(book.status()));
      return absl::OkStatus();
    }
    plan_.metrics = book->metrics;
    CounterPacker packer(*book, machine_);
    // A rate needs no more, and IPC then comes with every other metric.
    const bool wants_any = !std::ranges::all_of(
        wanted, [](const std::string& text) { return absl::EqualsIgnoreCase(text, kNoGroup); });
    if (wants_any && plan_.why_uncounted.empty()) packer.Add({"cycles", "instructions"});
    std::map<std::string, std::vector<std::string>> uncounted;  // By reason.
    for (const std::string& text : wanted) {
      const absl::StatusOr<std::vector<std::string>> members = MembersOf(text, *book);
      if (!members.ok()) return members.status();
      if (members->empty() && NamesFile(text)) {
        plan_.notes.push_back(fmt::format("{} defines no metric or event for this CPU.", text));
      }
      for (const std::string& name : *members) {
        const std::string reason = Count(name, *book, packer);
        if (!reason.empty()) uncounted[reason].push_back(name);
      }
    }
    plan_.groups = packer.groups();
    for (const auto& [reason, names] : uncounted) {
      if (was_asked)
        plan_.notes.push_back(fmt::format("Cannot count {}: {}.", fmt::join(names, ", "), reason));
    }
    return absl::OkStatus();
  }

  // Returns why it cannot be counted, or nothing.
  std::string Count(const std::string& name, const MetricBook& book, CounterPacker& packer) {
    const Definition* definition = FindDefinition(name, book);
    std::string reason = definition == nullptr ? "" : definition->reason;
    if (reason.empty()) {
      reason = packer.Add(EventsOf(name, book)).value_or("");
    } else if (!plan_.why_uncounted.empty()) {
      reason = plan_.why_uncounted;
    }
    if (definition == nullptr) return reason;
    auto metric = std::ranges::find(plan_.metrics, name, &Definition::name);
    if (metric == plan_.metrics.end()) {  // A preset, which is then shown like a metric.
      metric = plan_.metrics.insert(metric, *definition);
      metric->unit = "events";
    }
    metric->reason = reason;
    return reason;
  }

  // True if its samples also read the first group, which spares a counter and a clock.
  bool AddDefaultCycles() {
    perf_event_attr cycles = ForSampling({.type = PERF_TYPE_HARDWARE});
    const Rate rate{Rate::Unit::kHertz, std::min(kDefaultHertz, machine_.max_sample_rate)};
    SetRate("cycles", rate, machine_, cycles).IgnoreError();
    const bool leads = !plan_.groups.empty() && plan_.groups[0].names[0] == "cycles";
    Event event{"cycles", "hardware"};
    event.sources =
        SourcesOf(leads ? plan_.groups[0] : CounterGroup{{}, {cycles}}, machine_, cycles);
    for (Source& source : event.sources) {
      if (leads) source.group = 0;
      if (const int error = machine_.try_open(source.members, false)) {
        plan_.remarks.push_back(fmt::format("Cycles are counted but not sampled: {}.",
                                            ExplainOpenFailure(cycles, error, machine_).cause));
        return false;
      }
    }
    plan_.events.push_back(std::move(event));
    return leads;
  }

  void AddDefaultLoads() {
    absl::StatusOr<Event> loads = ResolveLoads(std::nullopt, machine_);
    if (!loads.ok()) {
      const std::string cause(loads.status().message());
      plan_.remarks.push_back(
          fmt::format("Loads were not sampled, so there are no latencies or levels: {}.",
                      cause.substr(0, cause.find(".\n"))));
      return;
    }
    if (!loads->note.empty()) plan_.remarks.push_back(loads->note);
    plan_.events.push_back(*std::move(loads));
  }

  // A thread has one POSIX timer, so `time` and a `mem` that comes from it run at the faster rate.
  void ShareTimer() {
    const Event* fastest = nullptr;
    for (const Event& event : plan_.events) {
      if (event.sources.empty() && (fastest == nullptr || event.period < fastest->period)) {
        fastest = &event;
      }
    }
    for (Event& event : plan_.events) {
      if (!event.sources.empty()) continue;
      event.period = fastest->period;
      event.later_period = fastest->later_period;
    }
  }

  void ServePolledSources() {
    const bool has_clock = std::ranges::any_of(plan_.events, &Event::counts_time);
    const bool is_polled = std::ranges::any_of(plan_.events, [](const Event& event) {
      return std::ranges::any_of(event.sources, &Source::is_polled);
    });
    if (has_clock || !is_polled) return;
    const absl::StatusOr<Event> time = resolver_.Resolve(kTimeEvent);
    plan_.needs_timer = time->sources.empty();
    plan_.other_sources.insert(plan_.other_sources.end(), time->sources.begin(),
                               time->sources.end());
  }

  const Request& request_;
  Resolver& resolver_;
  const Machine& machine_;
  Plan plan_;
};

}  // namespace

MetricFiles WithRequestedFiles(MetricFiles files, const Request& request) {
  std::ranges::copy_if(request.groups, std::back_inserter(files.users), NamesFile);
  return files;
}

std::vector<std::string> EventsOf(const std::string& name, const MetricBook& book) {
  const Definition* definition = FindDefinition(name, book);
  if (definition == nullptr) return {absl::AsciiStrToLower(name)};
  const absl::StatusOr<Formula> formula = Formula::Parse(definition->formula);
  std::vector<std::string> names = formula.ok() ? formula->names() : std::vector<std::string>();
  std::erase_if(names, [&book](const std::string& used) { return !book.events.contains(used); });
  return names;
}

absl::StatusOr<Plan> MakePlan(const Request& request, Resolver& resolver) {
  return Planner(request, resolver).Make();
}

}  // namespace stallprof::events
