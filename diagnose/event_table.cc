#include "diagnose/event_table.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <limits>

#include "events/cpu_models.h"
#include "report/units.h"

namespace stallprof::diagnose {
namespace {

using analysis::Cell;
using analysis::OrNull;
using analysis::Table;
using Type = analysis::Column::Type;

constexpr std::size_t kFewRows = 12;
constexpr std::array kAttributeKeys = {"event",   "pmu",        "type",   "config", "config1",
                                       "config2", "precise_ip", "leader", "factor"};
// Empty where one does not apply.
using Attributes = std::array<std::string, kAttributeKeys.size()>;

std::string PmuName(std::uint32_t type, const events::Machine& machine) {
  for (const char* pmu : {"cpu", "cpu_core", "cpu_atom", "ibs_op", "arm_spe_0"}) {
    if (machine.PmuType(pmu) == type) return pmu;
  }
  constexpr std::array kFixedTypes = {"hardware", "software", "tracepoint", "hw_cache", "raw"};
  return type < kFixedTypes.size() ? kFixedTypes.at(type) : std::to_string(type);
}

bool IsInvented(std::uint64_t type, const EventList& list) {
  return list.is_made_up && type >= events::kFirstMadeUpType;
}

// On a hybrid CPU, the upper half of a generic event's config is the type of its PMU.
std::uint32_t HybridType(const perf_event_attr& event) {
  return events::IsGenericHardware(event) ? static_cast<std::uint32_t>(event.config >> 32) : 0;
}

std::string Config(const perf_event_attr& event, const EventList& list) {
  if (!IsInvented(HybridType(event), list)) return fmt::format("{:#x}", event.config);
  return fmt::format("{}<<32|{:#x}", PmuName(HybridType(event), list.machine),
                     event.config & 0xffffffff);
}

Attributes AttributesOf(const Term& term, const EventList& list) {
  const perf_event_attr& event = term.attributes;
  const std::string pmu =
      PmuName(HybridType(event) != 0 ? HybridType(event) : event.type, list.machine);
  return {term.name,
          pmu,
          IsInvented(event.type, list) ? pmu : std::to_string(event.type),
          Config(event, list),
          fmt::format("{:#x}", event.config1),
          fmt::format("{:#x}", event.config2),
          std::to_string(event.precise_ip),
          term.leader ? Config(*term.leader, list) : "",
          term.factor ? std::to_string(*term.factor) : ""};
}

void AppendAttributes(const Finding& finding, const EventList& list, std::vector<Cell>& row) {
  std::vector<Attributes> terms;
  terms.reserve(finding.terms.size());
  for (const Term& term : finding.terms) terms.push_back(AttributesOf(term, list));
  for (std::size_t key = 0; key < kAttributeKeys.size(); ++key) {
    std::string words;
    bool applies = false;
    for (const Attributes& term : terms) {
      applies |= !term[key].empty();
      words += (words.empty() ? "" : " ") + (term[key].empty() ? "none" : term[key]);
    }
    row.push_back(applies ? Cell(words) : Cell());
  }
}

std::string Use(const Finding& finding) {
  if (finding.entry.kind == Kind::kSet || !finding.is_usable()) return "";
  return !finding.can_count ? "sample" : finding.can_sample ? "sample, count" : "count";
}

std::string FitSentence(const Finding& set) {
  const std::string subject = set.usable_members == set.members ? "These" : "The others";
  const std::string shortfall =
      set.reason.empty() ? "" : fmt::format("Not all can be counted ({}).", set.reason);
  if (!set.fit) return fmt::format("These cannot be counted together: {}.", set.reason);
  const std::string fit =
      set.fit->is_together
          ? subject + " fit the counters together."
          : fmt::format(
                "{} do not fit the counters together: they would be multiplexed in {} groups, and "
                "their counts scaled.",
                subject, set.fit->groups);
  return shortfall.empty() ? fit : shortfall + " " + fit;
}

std::vector<std::string> Notes(const EventList& list) {
  std::vector<std::string> notes = list.notes;
  if (!list.findings.empty() && list.findings.back().entry.kind == Kind::kSet) {
    notes.insert(notes.begin(), FitSentence(list.findings.back()));
  }
  return notes;
}

std::string Availability(const Finding& finding, const EventList& list) {
  if (!finding.is_usable()) return "no";
  if (finding.usable_members < finding.members) {
    return fmt::format("{} of {}", finding.usable_members, finding.members);
  }
  return list.is_made_up ? "expected" : "yes";
}

std::string FitText(const Finding& finding) {
  if (!finding.fit || (finding.fit->is_together && finding.entry.kind != Kind::kGroup)) return "";
  return finding.fit->is_together ? "at once" : fmt::format("{} turns", finding.fit->groups);
}

// Long names matter more than the ends of descriptions, and text is otherwise cut in the middle.
void CutDescriptions(Table& table, std::size_t width) {
  constexpr std::size_t kShortest = 20;
  std::size_t used = 1;
  for (std::size_t column = 0; column + 1 < table.columns.size(); ++column) {
    std::size_t widest = 0;
    for (const std::vector<Cell>& row : table.rows) {
      widest = std::max(widest, std::get<std::string>(row[column]).size());
    }
    if (widest > 0) used += std::max(widest, table.columns[column].key.size()) + 2;
  }
  const std::size_t room = std::max(width, used + kShortest) - used;
  for (std::vector<Cell>& row : table.rows) {
    auto& text = std::get<std::string>(row.back());
    if (text.size() > room)
      text = text.substr(0, std::min(text.rfind(' ', room - 1), room - 1)) + "…";
  }
}

void WriteNames(const EventList& list, const report::Terminal& terminal, std::ostream& out) {
  Table table;
  for (const char* key : {"name", "kind", "available", "option", "fits", "description"}) {
    table.columns.push_back({key, Type::kText});
  }
  std::vector<std::string> reasons;
  std::vector<std::string> need_counters;
  for (const Finding& finding : list.findings) {
    if (finding.entry.kind == Kind::kSet) continue;
    if (list.is_first_screen && finding.entry.kind != Kind::kGroup && !finding.is_usable() &&
        finding.reason == list.why_uncounted) {
      need_counters.push_back(finding.entry.name);
      continue;
    }
    std::string available = Availability(finding, list);
    if (!finding.reason.empty()) {
      // A group that lacks only what needs the missing counters shares the others' reason.
      const bool is_shared = !list.why_uncounted.empty() &&
                             finding.reason.ends_with(list.why_uncounted) &&
                             finding.entry.kind == Kind::kGroup;
      const std::string& reason = is_shared ? list.why_uncounted : finding.reason;
      const auto index = std::ranges::find(reasons, reason) - reasons.begin();
      if (index == std::ssize(reasons)) reasons.push_back(reason);
      available += fmt::format(" [{}]", index + 1);
    }
    const char* option = finding.can_sample ? (finding.can_count ? "-e, -m" : "-e")
                                            : (finding.can_count ? "-m" : "");
    table.rows.push_back({finding.entry.name, std::string(NameOf(finding.entry.kind)), available,
                          option, FitText(finding), finding.entry.description});
  }
  if (!need_counters.empty() && std::ranges::count(reasons, list.why_uncounted) == 0) {
    reasons.push_back(list.why_uncounted);
  }
  CutDescriptions(table, terminal.width);
  report::WriteText(table, terminal, out);
  if (!reasons.empty()) out << '\n';
  for (std::size_t i = 0; i < reasons.size(); ++i) {
    std::string text = fmt::format("[{}] {}", i + 1, reasons[i]);
    if (reasons[i] == list.why_uncounted) {
      text += "; see `stallprof doctor`";
      if (!need_counters.empty()) {
        text += fmt::format(". That also rules out {}", fmt::join(need_counters, ", "));
      }
    }
    out << report::Wrap(report::Printable(text + "."), terminal.width, 4);
  }
}

void WriteAttributes(const EventList& list, std::ostream& out, bool colour) {
  if (list.findings.size() > kFewRows && !list.is_made_up) return;
  Table table{{{"name", Type::kText}}};
  for (const char* key : kAttributeKeys) table.columns.push_back({key, Type::kText});
  for (const Finding& finding : list.findings) {
    // These have many events each, and one name may be both.
    const bool is_compound =
        finding.entry.kind == Kind::kGroup || finding.entry.kind == Kind::kMetric;
    if (finding.entry.kind == Kind::kSet || (is_compound && list.findings.size() > 2)) continue;
    for (const Term& term : finding.terms) {
      std::vector<Cell>& row = table.rows.emplace_back(1, finding.entry.name);
      for (const std::string& attribute : AttributesOf(term, list))
        row.push_back(OrNull(attribute));
    }
  }
  if (table.rows.empty()) return;
  out << '\n';
  // A code that was cut to fit would be a wrong code.
  report::WriteText(table, {std::numeric_limits<int>::max(), colour}, out);
}

}  // namespace

Table EventTable(const EventList& list) {
  Table table{{{"name", Type::kText},
               {"kind", Type::kText},
               {"available", Type::kFlag},
               {"reason", Type::kText},
               {"description", Type::kText},
               {"use", Type::kText},
               {"source", Type::kText},
               {"fits", Type::kFlag},
               {"groups", Type::kCount}}};
  for (const char* key : kAttributeKeys) table.columns.push_back({key, Type::kText});
  for (const Finding& finding : list.findings) {
    const std::optional<Fit>& fit = finding.fit;
    table.rows.push_back({finding.entry.name, std::string(NameOf(finding.entry.kind)),
                          list.is_made_up && finding.is_usable() ? Cell() : finding.is_usable(),
                          OrNull(finding.reason), OrNull(finding.entry.description),
                          OrNull(Use(finding)), OrNull(finding.source),
                          fit ? Cell(fit->is_together) : Cell(),
                          fit ? Cell(static_cast<std::int64_t>(fit->groups)) : Cell()});
    AppendAttributes(finding, list, table.rows.back());
  }
  table.notes = Notes(list);
  return table;
}

void WriteEventText(const EventList& list, const report::Terminal& terminal, std::ostream& out) {
  if (list.is_first_screen) {
    out << report::Wrap(
               report::Printable(fmt::format(
                   "What `stallprof run` can sample (-e) and count (-m) on {}, by the {} metrics:",
                   list.cpu, list.family)),
               terminal.width)
        << '\n';
  }
  WriteNames(list, terminal, out);
  WriteAttributes(list, out, terminal.colour);
  const Finding& last = list.findings.back();
  if (last.entry.kind == Kind::kSet || !list.notes.empty()) out << '\n';
  if (last.entry.kind == Kind::kSet) {
    out << report::Wrap(report::Printable(FitSentence(last)), terminal.width);
  }
  report::WriteNotes(list.notes, terminal, out);
}

}  // namespace stallprof::diagnose
