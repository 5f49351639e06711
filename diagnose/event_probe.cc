#include "diagnose/event_probe.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cerrno>
#include <map>
#include <memory>
#include <utility>

#include "diagnose/timer_addresses.h"
#include "events/precise.h"

namespace stallprof::diagnose {
namespace {

using events::Machine;
using events::Source;
using Names = std::vector<std::string>;

// Every plan asks about the same few groups, and one that never runs takes 25 ms to tell.
Machine Remembering(Machine machine) {
  auto answers = std::make_shared<std::map<std::pair<std::string, bool>, int>>();
  machine.try_open = [answers, ask = std::move(machine.try_open)](
                         std::span<const perf_event_attr> group, bool must_run) {
    const std::string bytes(reinterpret_cast<const char*>(group.data()), group.size_bytes());
    const auto [answer, is_new] = answers->try_emplace({bytes, must_run});
    if (is_new) answer->second = ask(group, must_run);
    return answer->second;
  };
  return machine;
}

// It grants no precision, which only the real kernel can promise.
Machine Lenient(Machine machine) {
  machine.try_open = [](std::span<const perf_event_attr> group, bool /*must_run*/) {
    return group.back().precise_ip == 0 ? 0 : EOPNOTSUPP;
  };
  return machine;
}

std::vector<Term> TermsOf(const events::Event& event, Kind kind) {
  std::vector<Term> terms;
  for (const Source& source : event.sources) {
    for (std::size_t i = 0; i < source.members.size(); ++i) {
      const int factor = source.factors.empty() ? int{i == source.trigger} : source.factors[i];
      if (factor == 0) continue;
      terms.push_back({"", source.members[i],
                       i == 0 ? std::nullopt : std::optional(source.members[0]),
                       kind == Kind::kPreset ? std::optional(factor) : std::nullopt});
    }
  }
  return terms;
}

std::string WithoutFullStop(std::string sentence) {
  if (sentence.ends_with('.')) sentence.pop_back();
  return sentence;
}

// "without a, b: one reason; without c: another", or the reason alone if it is that of them all.
std::string Shortfall(const std::map<std::string, Names>& names_by_reason, bool is_of_all) {
  if (is_of_all && names_by_reason.size() == 1) return names_by_reason.begin()->first;
  Names clauses;
  for (const auto& [reason, names] : names_by_reason) {
    clauses.push_back(fmt::format("without {}: {}", fmt::join(names, ", "), reason));
  }
  return fmt::to_string(fmt::join(clauses, "; "));
}

// The packer also parts events for other reasons than room, so the groups are tried as one.
bool RunAtOneTime(std::vector<events::CounterGroup> groups, const Machine& machine) {
  if (groups.size() < 2) return true;
  std::stable_partition(groups.begin(), groups.end(), [](const events::CounterGroup& group) {
    return !group.required_leader.empty();
  });
  events::CounterGroup whole;
  for (const events::CounterGroup& group : groups) {
    whole.events.insert(whole.events.end(), group.events.begin(), group.events.end());
  }
  // A hybrid CPU's group cannot be seen to run, so a spare event stands in for the watchdog's.
  if (machine.IsHybrid()) whole.events.push_back(events::ForCounting({.type = PERF_TYPE_HARDWARE}));
  return std::ranges::all_of(events::SourcesOf(whole, machine), [&machine](const Source& source) {
    return machine.try_open(source.members, !machine.IsHybrid()) == 0;
  });
}

}  // namespace

std::string CauseOf(const absl::Status& refusal) {
  std::string cause(refusal.message().substr(0, refusal.message().find('\n')));
  if (cause.starts_with("cannot ") && cause.find(": ") != std::string::npos) {
    cause.erase(0, cause.find(": ") + 2);
  }
  return WithoutFullStop(cause);
}

EventProbe::EventProbe(const Machine& machine, const events::MetricFiles& files,
                       events::MetricBook book)
    : resolver_(Remembering(machine), files),
      lenient_resolver_(Lenient(machine), files),
      book_(std::move(book)) {
  const absl::StatusOr<events::Plan> plan = events::MakePlan({}, resolver_);
  if (plan.ok()) why_uncounted_ = plan->why_uncounted;
}

absl::Status EventProbe::Recognise(const std::string& text) {
  if (resolver_.Resolve(text).ok()) return absl::OkStatus();
  const absl::Status refusal = lenient_resolver_.Resolve(text).status();
  const bool is_bare = text.find('@') == std::string::npos;
  // An event that stallprof declines to sample is still an event, and its row says why.
  return is_bare && events::Encode(text).ok() ? absl::OkStatus() : refusal;
}

std::string EventProbe::WhyNeverRuns(const events::Event& event) const {
  const Machine& machine = resolver_.machine();
  if (event.source != "hardware" || machine.IsHybrid()) return "";
  if (!why_uncounted_.empty() && event.name != events::kMemoryEvent) return why_uncounted_;
  for (const Source& source : event.sources) {
    if (source.papi) continue;  // PAPI has tried it already.
    if (const int error = machine.try_open(source.members, true)) {
      return events::ExplainOpenFailure(source.sampled(), error, machine).cause;
    }
  }
  return "";
}

void EventProbe::TrySampling(Finding& finding) {
  const Entry& entry = finding.entry;
  absl::StatusOr<events::Event> event = resolver_.Resolve(entry.name);
  finding.reason = event.ok() ? WhyNeverRuns(*event) : CauseOf(event.status());
  finding.can_sample = finding.reason.empty();
  if (finding.can_sample) finding.reason = WithoutFullStop(event->note);
  if (!event.ok()) event = lenient_resolver_.Resolve(entry.name);
  if (!event.ok()) return;
  finding.source = event->source;
  finding.terms = TermsOf(*event, entry.kind);
  if (event->name != events::kMemoryEvent || event->source != "timer") return;
  if (const absl::Status recovers = CheckTimerAddresses(resolver_.machine()); !recovers.ok()) {
    finding.can_sample = false;
    finding.reason = "timer samples give no addresses: " + CauseOf(recovers);
  }
}

void EventProbe::Describe(const std::vector<events::CounterGroup>& groups, Finding& finding) const {
  finding.fit = {groups.size(), RunAtOneTime(groups, resolver_.machine())};
  if (!finding.terms.empty()) return;
  for (const events::CounterGroup& group : groups) {
    for (std::size_t i = 0; i < group.events.size(); ++i) {
      finding.terms.push_back({group.names[i], group.events[i],
                               i == 0 ? std::nullopt : std::optional(group.events[0])});
    }
  }
}

std::string EventProbe::WhyUncountable(const std::string& name) {
  for (const std::vector<events::Definition>* list : {&book_.metrics, &book_.presets}) {
    const auto definition = std::ranges::find(*list, name, &events::Definition::name);
    if (definition == list->end() || definition->reason.empty()) continue;
    return why_uncounted_.empty() ? definition->reason : why_uncounted_;
  }
  events::CounterPacker packer(book_, resolver_.machine());
  const std::string reason = packer.Add(events::EventsOf(name, book_)).value_or("");
  return reason.ends_with(why_uncounted_) && !why_uncounted_.empty() ? why_uncounted_ : reason;
}

std::string EventProbe::TryCounting(const std::string& name, Finding& finding) {
  std::string reason = WhyUncountable(name);
  if (!reason.empty()) return reason;
  finding.can_count = true;
  events::CounterPacker packer(book_, resolver_.machine());
  packer.Add(events::EventsOf(name, book_));
  Describe(packer.groups(), finding);
  return "";
}

const Names& EventProbe::MembersOf(const std::string& group) const {
  return std::ranges::find(book_.groups, group, &events::MetricGroup::name)->members;
}

void EventProbe::ExamineGroup(Finding& finding) {
  std::map<std::string, Names> missing;
  bool counts_any_event = false;
  for (const std::string& name : MembersOf(finding.entry.name)) {
    ++finding.members;
    if (const std::string reason = WhyUncountable(name); !reason.empty()) {
      missing[reason].push_back(name);
      continue;
    }
    ++finding.usable_members;
    counts_any_event |= !events::EventsOf(name, book_).empty();
  }
  // A metric of clocks alone comes with every run, and is no reason to ask for its group.
  finding.can_count = counts_any_event || (missing.empty() && finding.members > 0);
  finding.reason =
      finding.members == 0 ? "it has nothing for this CPU" : Shortfall(missing, !finding.can_count);
  if (!finding.can_count) return;
  const absl::StatusOr<events::Plan> plan =
      events::MakePlan({.groups = {finding.entry.name}}, resolver_);
  if (plan.ok()) return Describe(plan->groups, finding);
  finding.can_count = false;
  finding.reason = CauseOf(plan.status());
}

Finding EventProbe::Examine(const Entry& entry) {
  Finding finding{entry};
  if (!entry.reason.empty()) {
    finding.reason = why_uncounted_.empty() ? entry.reason : why_uncounted_;
  } else if (entry.kind == Kind::kGroup) {
    ExamineGroup(finding);
  } else if (entry.kind == Kind::kMetric) {
    finding.reason = TryCounting(entry.name, finding);
  } else {
    TrySampling(finding);
    const bool is_in_book =
        book_.events.contains(absl::AsciiStrToLower(entry.name)) ||
        std::ranges::count(book_.presets, entry.name, &events::Definition::name) != 0;
    if (is_in_book && TryCounting(entry.name, finding).empty() && !finding.can_sample) {
      finding.reason = "it can be counted but not sampled: " + finding.reason;
    }
  }
  return finding;
}

// Each list is to stay in one group if it can.
std::vector<Names> EventProbe::EventListsOf(const Finding& finding) {
  const Entry& entry = finding.entry;
  if (entry.kind == Kind::kGroup) {
    std::vector<Names> lists;
    for (const std::string& name : MembersOf(entry.name)) {
      if (WhyUncountable(name).empty()) lists.push_back(events::EventsOf(name, book_));
    }
    return lists;
  }
  if (finding.can_count) return {events::EventsOf(entry.name, book_)};
  if (finding.source != "hardware") return {};
  // It is taken for an event of the book with the same code, or else added under its own name.
  Names names;
  const auto add = [&](const std::string& code, const std::string& name) {
    const absl::StatusOr<perf_event_attr> wanted = events::Encode(code);
    const auto same = std::ranges::find_if(book_.events, [&wanted](const auto& known) {
      const absl::StatusOr<perf_event_attr> event = events::Encode(known.second.code);
      return event.ok() && wanted.ok() && event->type == wanted->type &&
             event->config == wanted->config && event->config1 == wanted->config1;
    });
    names.push_back(
        same != book_.events.end()
            ? same->first
            : book_.events.try_emplace(name, events::EventDefinition{code}).first->first);
  };
  const std::string bare = entry.name.substr(0, entry.name.rfind('@'));
  if (finding.terms.size() == 1 && finding.terms[0].leader) {
    add(fmt::format("{:#x}", finding.terms[0].leader->config), "mem-loads-aux");
  }
  if (events::Encode(bare).ok()) {
    add(bare, bare);
    return {names};
  }
  // IBS, SPE and the efficient cores have counters of their own.
  for (const Term& term : finding.terms) {
    const perf_event_attr& event = term.attributes;
    if (event.type == PERF_TYPE_RAW) {
      const std::string code = fmt::format("{:#x}", event.config);
      add(code, code);
    } else if (events::IsGenericHardware(event)) {
      return {events::EventsOf(bare, book_)};
    }
  }
  return {names};
}

Finding EventProbe::ExamineSet(const std::vector<Finding>& members) {
  Finding set{{"", Kind::kSet, "These together"}};
  set.members = members.size();
  Names names;
  std::vector<Names> lists;
  std::map<std::string, Names> missing;
  bool has_metrics = false;
  for (const Finding& member : members) {
    names.push_back(member.entry.name);
    if (!member.is_usable()) {
      missing[member.reason].push_back(member.entry.name);
      continue;
    }
    ++set.usable_members;
    has_metrics |= member.entry.kind == Kind::kGroup || member.entry.kind == Kind::kMetric;
    std::ranges::move(EventListsOf(member), std::back_inserter(lists));
  }
  set.entry.name = fmt::to_string(fmt::join(names, ","));
  set.reason = Shortfall(missing, set.usable_members == 0);
  if (set.usable_members == 0) return set;

  events::CounterPacker packer(book_, resolver_.machine());
  if (has_metrics) packer.Add({"cycles", "instructions"});  // As `run -m` does.
  for (const Names& list : lists) {
    if (std::optional<std::string> why = packer.Add(list)) {
      set.reason = *std::move(why);
      return set;
    }
  }
  set.can_count = missing.empty();
  Describe(packer.groups(), set);
  return set;
}

}  // namespace stallprof::diagnose
