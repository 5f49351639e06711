#include "analysis/advice/advice.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "analysis/advice/refinement.h"
#include "analysis/advice/rules.h"
#include "analysis/counts.h"
#include "analysis/metrics.h"

namespace stallprof::analysis {
namespace {

using Type = Column::Type;

using profile::kNoId;
using Rule = void (*)(const Facts&, Findings&);

constexpr std::array<Rule, 5> kSampleRules = {FindStalls, FindAllocation, FindKernelTime,
                                              FindSlowLoops, FindLibraryTime};
constexpr std::array<Rule, 7> kWholeRunRules = {FindFalseSharing, FindMispredictions, FindFileTime,
                                                FindBlocking,     FindOpenMpWaits,    FindMpiTime,
                                                FindLeak};

// A fault that fills one phase of a long run may be too small a part of the whole to be found.
void SearchPhases(const Facts& whole, Findings& findings) {
  constexpr std::int64_t kSamplesInPhase = 150;
  constexpr double kFillingShare = 0.3;
  const Selection& selection = whole.selection;
  const std::int64_t phases = std::min<std::int64_t>(selection.sum().samples / kSamplesInPhase, 16);
  if (phases < 3 || !whole.HasTime()) return;
  const auto [from_ns, until_ns] = SpanOf(selection);
  const std::int64_t step_ns = (until_ns - from_ns) / phases + 1;
  const std::size_t known = findings.size();
  for (std::int64_t phase = 0; phase < phases; ++phase) {
    const Selection part =
        selection.Within(from_ns + phase * step_ns, from_ns + (phase + 1) * step_ns);
    Findings found;
    const Facts facts(part, whole);
    for (const Rule rule : kSampleRules) rule(facts, found);
    selection.Check(part.status());
    for (Advice& advice : found) {
      if (advice.is_hint || !advice.part_of || advice.share < kFillingShare * whole.cpu_share)
        continue;
      advice.share *= selection.Share(static_cast<double>(part.sum().weight));
      const auto same = std::ranges::find_if(findings, [&advice](const Advice& other) {
        return advice.bucket != kNoId ? other.bucket == advice.bucket
                                      : std::string_view(other.finding) == advice.finding;
      });
      if (same == findings.end()) {
        advice.evidence = "In one phase of the run, " + advice.evidence;
        findings.push_back(std::move(advice));
      } else if (same - findings.begin() >= static_cast<std::ptrdiff_t>(known)) {
        same->share += advice.share;
      }
    }
  }
}

void Rank(Findings& findings) {
  constexpr double kLeastShare = 0.01;
  const auto is_leak = [](const Advice& advice) {
    return std::string_view(advice.finding) == "leak";
  };
  // The hints above this would hide a fault.
  double ceiling = 0;
  double reach = 0;
  for (const Advice& advice : findings) {
    if (advice.is_hint) continue;
    ceiling = std::max(ceiling, advice.share);
    reach = std::max(reach, is_leak(advice) ? 1 : 6 * advice.share);
  }
  std::erase_if(findings, [&](const Advice& advice) {
    return (advice.is_hint && advice.share > ceiling && advice.share <= reach) ||
           (advice.share < kLeastShare && !is_leak(advice));
  });
  std::ranges::stable_sort(findings, std::greater(), &Advice::share);
}

std::optional<std::string> WhatIsMissing(const Facts& facts) {
  const Selection& selection = facts.selection;
  if (facts.catalog().IsSimulated()) {
    return "Advice needs times, which a simulation has not. Merge it with a run of: " +
           facts.Command("run");
  }
  if (!selection.event().counts_time && selection.event().name != "cycles" &&
      selection.ForData().sum().latency == 0) {
    return fmt::format("Advice needs times, and these samples are of {}. Gather them with: {}",
                       selection.event().name, facts.Command("run"));
  }
  if (selection.sum().samples < kFewSamples) {
    return fmt::format("{} too few to judge code or data by. {}",
                       Counted(selection.sum().samples, "sample is", "samples are"),
                       facts.catalog().run.live
                           ? "The program is still running."
                           : "Gather more with: " + facts.Command("run -e time@f5000"));
  }
  const auto is_counted = [&](const char* name) {
    return std::ranges::count(facts.catalog().counters, name, &profile::Counter::name) != 0;
  };
  if (is_counted("cycles") && !is_counted("branch_misses")) {
    return "Branches were not counted. To judge them too: " +
           facts.Command("run -m basic -m branch");
  }
  return std::nullopt;
}

}  // namespace

Diagnosis Diagnose(const Selection& selection, bool is_thorough) {
  // Past this many, reading every sample would hold up the first screen.
  constexpr std::int64_t kQuicklyRead = 1'000'000;
  const Facts facts(selection);
  Diagnosis diagnosis;
  for (const Rule rule : kSampleRules) rule(facts, diagnosis.findings);
  for (const Rule rule : kWholeRunRules) rule(facts, diagnosis.findings);
  if (is_thorough) SearchPhases(facts, diagnosis.findings);
  Rank(diagnosis.findings);
  if (is_thorough || selection.sum().samples < kQuicklyRead) Refine(selection, diagnosis.findings);
  selection.Check(facts.own.status());
  const std::optional<std::string> missing = WhatIsMissing(facts);
  if (missing) diagnosis.notes.push_back(*missing);
  if (diagnosis.findings.empty() && facts.HasTime()) {
    diagnosis.notes.emplace_back(
        "No rule found a fault that costs a tenth of the time. See where it goes with --view loops "
        "or --view tree.");
  }
  return diagnosis;
}

std::string SentencesOf(const Advice& advice) {
  std::string text = advice.evidence;
  if (advice.part_of && !advice.who.empty())
    text += fmt::format(" Most of it is in {}.", advice.who);
  if (!advice.when.empty()) text += fmt::format(" It held from {}.", advice.when);
  return text + " " + advice.action;
}

Table AdviceView(const Selection& selection) {
  const profile::Catalog& catalog = selection.catalog();
  Diagnosis diagnosis = Diagnose(selection, /*is_thorough=*/true);
  Table table{{{"finding", Type::kText},
               {"hypothesis", Type::kText},
               {"share", Type::kShare},
               {"saving_seconds", Type::kSeconds},
               {"where", Type::kText},
               {"function", Type::kText, false},
               {"file", Type::kFile, false},
               {"line", Type::kCount, false},
               {"data", Type::kText, false},
               {"who", Type::kText, false},
               {"when", Type::kText, false},
               {"from", Type::kSeconds, false},
               {"until", Type::kSeconds, false},
               {"evidence", Type::kText, false},
               {"action", Type::kText, false},
               {"command", Type::kText, false},
               {"view", Type::kText, false}}};
  table.notes = std::move(diagnosis.notes);
  table.wraps_details = true;
  const auto [from_ns, until_ns] = SpanOf(selection);
  for (const Advice& advice : diagnosis.findings) {
    const CodePlace& place = advice.place;
    table.rows.push_back(
        {advice.finding, advice.hypothesis, advice.share,
         !selection.functions().empty() || selection.has_data_filter() ||
                 !selection.regions().empty()
             ? Cell()
             : Cell(advice.share * Seconds(until_ns - from_ns)),
         place.text,
         place.function == kNoId ? Cell() : Cell(catalog.functions[place.function].name),
         selection.FileCell(place.file), Selection::LineCell(place.line),
         advice.bucket == kNoId ? Cell() : Cell(catalog.buckets[advice.bucket].name),
         OrNull(advice.who), OrNull(advice.when), advice.span ? Cell(advice.span->first) : Cell(),
         advice.span ? Cell(advice.span->second) : Cell(), advice.evidence, advice.action,
         OrNull(advice.command), advice.view});
    std::vector<std::string>& details = table.details.emplace_back(1, SentencesOf(advice));
    if (!advice.command.empty()) details.push_back("To know more: " + advice.command);
  }
  return table;
}

}  // namespace stallprof::analysis
