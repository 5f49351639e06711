#include "diagnose/event_list.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <optional>

#include "events/cpu_models.h"
#include "events/pfm.h"
#include "events/spelling.h"

namespace stallprof::diagnose {
namespace {

using events::CpuModel;
using events::PfmTable;
using Words = std::vector<std::string>;

Words WordsOf(const Words& patterns) {
  Words words;
  for (const std::string& pattern : patterns) {
    for (const auto word : absl::StrSplit(pattern, absl::ByAnyChar(", \t"), absl::SkipEmpty())) {
      words.emplace_back(word);
    }
  }
  return words;
}

// In lower case, and empty if there is none.
std::string PrefixOf(const std::string& word) {
  const std::size_t end = word.find("::");
  return end == std::string::npos ? "" : absl::AsciiStrToLower(word.substr(0, end));
}

std::vector<PfmTable> Tables() { return events::PfmTables().value_or(std::vector<PfmTable>()); }

std::optional<PfmTable> FindTable(const std::string& name) {
  const std::vector<PfmTable> tables = Tables();
  const auto table = std::ranges::find(tables, name, &PfmTable::name);
  return table == tables.end() ? std::nullopt : std::optional(*table);
}

// The one that was asked for, or else the one whose table a prefix names, unless that is in use.
absl::StatusOr<std::optional<CpuModel>> ChooseModel(const std::string& asked, const Words& words) {
  if (!asked.empty()) {
    absl::StatusOr<CpuModel> model = events::FindCpuModel(asked);
    if (!model.ok()) return absl::InvalidArgumentError(model.status().message());
    return *std::move(model);
  }
  for (const std::string& word : words) {
    const std::string prefix = PrefixOf(word);
    const std::optional<PfmTable> table = prefix.empty() ? std::nullopt : FindTable(prefix);
    if (prefix.empty() || (table && table->is_in_use)) continue;
    absl::StatusOr<CpuModel> model = events::FindCpuModel(prefix);
    if (model.ok()) return *std::move(model);
    if (!table) continue;
    return absl::NotFoundError(
        fmt::format("{} is an event of another CPU, {}.\nAdd --cpu with the nearest model to see "
                    "its attributes.",
                    word, table->description));
  }
  return std::nullopt;
}

Words TablesOf(const CpuModel& model) {
  const auto best = std::ranges::find_if(
      model.pfm_tables, [](const std::string& name) { return FindTable(name).has_value(); });
  return best == model.pfm_tables.end() ? Words() : Words{*best};
}

std::string Caveat(const CpuModel& model) {
  std::string counters = fmt::format("{} general counters", model.counters);
  if (model.atom_counters > 0) {
    counters += fmt::format(" ({} on the efficient cores)", model.atom_counters);
  }
  if (model.threads_per_core > 1) counters += ", with SMT on";
  if (model.vendor != CpuModel::Vendor::kArm) counters += ", beside the NMI watchdog";
  return fmt::format(
      "Nothing was opened: this is what stallprof would ask of {}. Fitting is by its nominal {}; "
      "events that can use only some of the counters may need more groups.",
      model.name, counters);
}

std::string WhyNoNativeNames(const std::string& cpu) {
  const absl::StatusOr<std::vector<PfmTable>> tables = events::PfmTables();
  if (tables.ok() && std::ranges::any_of(*tables, &PfmTable::is_in_use)) return "";
  return fmt::format(
      "Native events are only those of the metric files, since {}. Raw codes such as r08d1 work.",
      tables.ok() ? "this libpfm4 has no table for " + cpu
                  : std::string(tables.status().message()));
}

Entry UnlistedEntry(const std::string& word, const std::vector<Entry>& entries) {
  const std::string bare = word.substr(0, word.rfind('@'));
  for (const Entry& entry : Named(bare, entries)) {
    if (entry.kind == Kind::kGroup || entry.kind == Kind::kMetric) continue;
    return {word, entry.kind, entry.description};
  }
  const absl::StatusOr<perf_event_attr> event = events::Encode(bare);
  Entry unlisted{word, event.ok() && event->type < PERF_TYPE_RAW ? Kind::kPerf : Kind::kNative};
  if (event.ok() && event->type == PERF_TYPE_RAW) {
    unlisted.description = fmt::format("The raw code {:#x}", event->config);
  }
  // The description is that of the name without its modifiers.
  for (std::string name = bare; name.find(':') != std::string::npos;) {
    name.erase(name.rfind(':'));
    const std::vector<Entry> named = Named(name, entries);
    if (named.empty()) continue;
    unlisted.description = named[0].description;
    break;
  }
  return unlisted;
}

absl::Status NoMatch(const std::string& word, const std::vector<Entry>& entries,
                     const EventList& list) {
  Words names;
  for (const Entry& entry : entries) names.push_back(entry.name);
  const Words nearest = events::NearestNames(word, names);
  const std::string why = WhyNoNativeNames(list.cpu);
  return absl::NotFoundError(fmt::format(
      "no event, group or metric of {} matches '{}'.\n{}{}", list.cpu, word,
      nearest.empty() ? "See them all with `stallprof events '*'`, or another CPU's with --cpu."
                      : fmt::format("The nearest names are: {}.", fmt::join(nearest, ", ")),
      why.empty() ? "" : "\n" + why));
}

absl::StatusOr<std::vector<Entry>> Match(std::string word, std::vector<Entry> entries,
                                         bool is_in_set, const EventList& list, EventProbe& probe) {
  const std::string prefix = PrefixOf(word);
  if (FindTable(prefix)) {
    entries = PrefixedEntries(prefix);
  } else if (const auto model = events::FindCpuModel(prefix);
             model.ok() && model->name == list.cpu) {
    word.erase(0, prefix.size() + 2);  // The metric files may know what libpfm4 does not.
  }
  std::vector<Entry> found = Named(word, entries);
  if (is_in_set && found.size() > 1) found.resize(1);  // As for -m, a group hides a metric.
  if (!found.empty()) return found;

  const std::string bare = word.substr(0, word.rfind('@'));
  const bool is_listed = !Named(bare, entries).empty();
  // PAPI answers only for the CPU that it runs on.
  const bool needs_papi = prefix == "papi" || (events::IsPresetName(word) && !is_listed);
  const absl::Status known =
      needs_papi && list.is_made_up ? absl::NotFoundError("") : probe.Recognise(word);
  if (known.ok()) found.push_back(UnlistedEntry(word, entries));
  // A part of a name, such as "ref", may be a raw code as well.
  if (!known.ok() || !is_in_set) {
    std::ranges::move(Resembling(word, entries), std::back_inserter(found));
  }
  if (!found.empty()) return found;
  const bool has_bad_suffix = bare != word ? is_listed || events::Encode(bare).ok()
                                           : absl::IsInvalidArgument(events::Encode(word).status());
  if (has_bad_suffix || (prefix == "papi" && !list.is_made_up)) {
    return absl::NotFoundError(known.message());
  }
  return NoMatch(word, entries, list);
}

void AddFirstScreen(const std::vector<Entry>& entries, EventProbe& probe, EventList& list) {
  for (const Entry& entry : entries) {
    if (entry.kind == Kind::kMetric || entry.kind == Kind::kNative) continue;
    Finding finding = probe.Examine(entry);
    if (entry.is_obscure && (list.is_made_up || !finding.is_usable())) continue;
    list.findings.push_back(std::move(finding));
  }
  const auto metrics = std::ranges::count(entries, Kind::kMetric, &Entry::kind);
  const auto natives = std::ranges::count(entries, Kind::kNative, &Entry::kind);
  list.notes.push_back(fmt::format(
      "Not shown: {} native events, {} metrics, and {} rarer presets and perf names. `stallprof "
      "events{} native` lists the first, and `metric`, `preset` and `perf` the others; so does a "
      "part of a name, such as `miss`. Names with commas between them are tried together.",
      natives, metrics, std::ssize(entries) - std::ssize(list.findings) - metrics - natives,
      list.is_made_up ? " --cpu " + list.cpu : ""));
}

absl::Status AddMatches(const Words& words, const std::vector<Entry>& entries, EventProbe& probe,
                        EventList& list) {
  const bool is_set = words.size() > 1;
  for (const std::string& word : words) {
    const absl::StatusOr<std::vector<Entry>> found = Match(word, entries, is_set, list, probe);
    if (!found.ok()) return found.status();
    for (const Entry& entry : *found) {
      const bool is_repeated = std::ranges::any_of(list.findings, [&entry](const Finding& earlier) {
        return earlier.entry.kind == entry.kind && earlier.entry.name == entry.name;
      });
      if (!is_repeated) list.findings.push_back(probe.Examine(entry));
    }
  }
  if (is_set) list.findings.push_back(probe.ExamineSet(list.findings));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<EventList> ListEvents(const EventQuery& query, const events::Machine& machine,
                                     const events::MetricFiles& files) {
  const Words words = WordsOf(query.patterns);
  const absl::StatusOr<std::optional<CpuModel>> chosen = ChooseModel(query.cpu, words);
  if (!chosen.ok()) return chosen.status();
  EventList list{machine, machine.Identify().id};
  std::optional<events::ForeignPfmTables> foreign_tables;
  std::vector<events::PapiPreset> papi_presets;
  if (const std::optional<CpuModel>& model = *chosen) {
    list = {.machine = events::MachineOf(*model), .cpu = model->name, .is_made_up = true};
    list.notes.push_back(Caveat(*model));
    foreign_tables.emplace(TablesOf(*model));
  } else {
    papi_presets = events::ListPapiPresets().value_or(papi_presets);
  }
  const events::MetricFiles all_files = events::WithRequestedFiles(files, {.groups = words});
  const absl::StatusOr<events::MetricBook> book =
      events::LoadMetricBook(list.machine.Identify(), all_files);
  if (!book.ok()) return absl::FailedPreconditionError(book.status().message());
  list.family = book->family;
  EventProbe probe(list.machine, all_files, *book);
  list.why_uncounted = probe.why_uncounted();

  const std::vector<Entry> entries = Catalogue(*book, papi_presets);
  list.is_first_screen = query.first_screen && words.empty();
  if (list.is_first_screen) {
    AddFirstScreen(entries, probe, list);
  } else if (words.empty()) {
    for (const Entry& entry : entries) list.findings.push_back(probe.Examine(entry));
  } else if (absl::Status added = AddMatches(words, entries, probe, list); !added.ok()) {
    return added;
  }
  const bool has_natives = std::ranges::any_of(
      list.findings, [](const Finding& finding) { return finding.entry.kind == Kind::kNative; });
  const std::string why = WhyNoNativeNames(list.cpu);
  if (!why.empty() && (words.empty() || has_natives)) list.notes.push_back(why);
  return list;
}

}  // namespace stallprof::diagnose
