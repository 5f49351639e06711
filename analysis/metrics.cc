#include "analysis/metrics.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <set>

#include "events/metric_book.h"
#include "events/source.h"
#include "os/errors.h"

namespace stallprof::analysis {
namespace {

using events::IsClock;
using profile::Id;
using Value = events::Formula::Value;

// A difference below this is not worth a mark.
constexpr double kTolerance = 0.01;
constexpr double kEnoughCoverage = 0.9;
constexpr double kLeastCoverage = 0.5;
constexpr std::int64_t kFewestSamples = 5;

bool IsSoftware(const events::EventDefinition& event) {
  if (event.code.starts_with("0x")) return false;
  const absl::StatusOr<perf_event_attr> encoded = events::Encode(event.code);
  return encoded.ok() && encoded->type == PERF_TYPE_SOFTWARE;
}

}  // namespace

// Where one name of a formula gets its number.
struct Metrics::Supply {
  std::string name;
  std::string source;
  Counts::Counter counter;  // The times are 0 for a sampled event.
  std::int64_t group = -1;
  std::int64_t run = 0;
  std::string lack;  // Why there is no number here.
  bool is_partial = false;

  bool TookTurns() const { return counter.running_ns < (1 - kTolerance) * counter.enabled_ns; }
};

bool Metrics::AreCounted(const profile::Catalog& catalog) {
  return catalog.IsSimulated() || !catalog.counters.empty() ||
         (!catalog.merged_runs.empty() && catalog.events.size() > 1) ||
         std::ranges::count(catalog.events, "hardware", &profile::Event::source) > 1;
}

Metrics::Metrics(const profile::Profile& profile) : catalog_(profile.catalog()) {
  for (Id id = 0; id < catalog_.counters.size(); ++id)
    counters_.emplace(catalog_.counters[id].name, id);
  for (const profile::Count& count : catalog_.counts) {
    run_totals_[catalog_.counters[count.counter].name] += static_cast<double>(count.value);
  }
  const events::Cpu cpu{catalog_.run.cpu, static_cast<int>(catalog_.run.sve_bits),
                        static_cast<int>(catalog_.run.threads_per_core)};
  events::MetricFiles files = events::FindMetricFiles();
  absl::StatusOr<events::MetricBook> book = events::LoadMetricBook(cpu, files);
  if (!book.ok()) {
    notes_.push_back("Some metric files were left out: " + os::OneLine(book.status()));
    files.users.clear();
    book = events::LoadMetricBook(cpu, files).value_or(events::MetricBook());
  }
  std::map<std::string, bool> needs_hardware;
  for (const auto& [name, event] : book->events) needs_hardware[name] = !IsSoftware(event);
  for (const profile::Metric& metric : catalog_.metrics) AddMetric(metric, needs_hardware);
  for (const events::Definition& metric : book->metrics) {
    AddMetric({metric.name, metric.formula, metric.unit, metric.reason}, needs_hardware);
  }
  const std::size_t derived = metrics_.size();
  for (const profile::Counter& counter : catalog_.counters) {
    if (events::Formula::IsName(counter.name)) {
      AddMetric({counter.name, counter.name, "events"}, needs_hardware);
    }
  }
  for (const char* name : {"instructions", "flips", "loads", "stores"}) {
    const std::optional<Id> event = SampledEvent(name);
    if (event && catalog_.events[*event].IsSimulated())
      AddMetric({name, name, "events"}, needs_hardware);
  }
  for (std::size_t i = derived; i < metrics_.size(); ++i) metrics_[i].is_count = true;
}

std::optional<Id> Metrics::SampledEvent(const std::string& name) const {
  for (Id id = 0; id < catalog_.events.size(); ++id) {
    const profile::Event& event = catalog_.events[id];
    if (!event.counts_time &&
        absl::StrReplaceAll(absl::AsciiStrToLower(event.name), {{"-", "_"}}) == name) {
      return id;
    }
  }
  return std::nullopt;
}

// In a merged profile, where the counters may be of another run than the time.
std::optional<double> Metrics::SampledSeconds(const Counts& counts) const {
  for (Id id = 0; id < counts.events.size() && !catalog_.merged_runs.empty(); ++id) {
    if (catalog_.events[id].counts_time && counts.events[id].samples >= kFewestSamples) {
      return Seconds(counts.events[id].weight);
    }
  }
  return std::nullopt;
}

bool Metrics::HasSimulatedCounts(const Counts& counts) const {
  for (Id id = 0; id < counts.events.size(); ++id) {
    if (catalog_.events[id].IsSimulated() && counts.events[id].weight != 0) return true;
  }
  return false;
}

std::string Metrics::WhyMissing(const Metric& metric, const std::string& name,
                                bool needs_hardware) const {
  if (catalog_.run.imported && catalog_.run.why_uncounted.empty())
    return "the imported file did not sample its events";
  if (!metric.reason.empty() && !name.empty()) return metric.reason;  // The launcher tried.
  if (needs_hardware && !catalog_.run.why_uncounted.empty()) return catalog_.run.why_uncounted;
  if (name.empty()) return metric.reason;
  return needs_hardware ? "it was not counted: run with -m and its name or group, or -m all"
                        : "it was not counted: run with -m software";
}

void Metrics::AddMetric(const profile::Metric& stored,
                        const std::map<std::string, bool>& needs_hardware) {
  Metric metric = ReadMetric(stored, needs_hardware);
  const auto known = std::ranges::find(metrics_, stored.name, &Metric::name);
  if (known == metrics_.end()) {
    metrics_.push_back(std::move(metric));
  } else if (!known->formula && metric.formula && !catalog_.merged_runs.empty()) {
    *known = std::move(metric);
  }
}

Metrics::Metric Metrics::ReadMetric(const profile::Metric& stored,
                                    const std::map<std::string, bool>& needs_hardware) const {
  Metric metric{stored.name, stored.unit, {}, stored.reason};
  absl::StatusOr<events::Formula> formula = events::Formula::Parse(stored.formula);
  if (!formula.ok()) {
    if (metric.reason.empty()) metric.reason = "its stored formula is damaged";
    metric.reason = WhyMissing(metric, "", true);
    return metric;
  }
  for (const std::string& name : formula->names()) {
    if (IsClock(name) || counters_.contains(name) || SampledEvent(name)) continue;
    const auto known = needs_hardware.find(name);
    metric.reason = WhyMissing(metric, name, known == needs_hardware.end() || known->second);
    return metric;
  }
  metric.reason.clear();
  metric.formula = *std::move(formula);
  return metric;
}

// A group that has all of the formula's counters supplies them all.
std::vector<Metrics::Supply> Metrics::FindSupplies(const events::Formula& formula,
                                                   const Counts& counts) const {
  std::map<std::int64_t, std::size_t> names_in_group;
  const auto for_each_running = [&](const std::string& name, auto visit) {
    for (auto [at, end] = counters_.equal_range(name); at != end; ++at) {
      if (at->second < counts.counters.size() && counts.counters[at->second].running_ns > 0) {
        visit(catalog_.counters[at->second], counts.counters[at->second]);
      }
    }
  };
  for (const std::string& name : formula.names()) {
    for_each_running(name, [&](const profile::Counter& counter, const Counts::Counter&) {
      ++names_in_group[counter.group];
    });
  }
  std::vector<Supply> supplies;
  for (const std::string& name : formula.names()) {
    if (IsClock(name)) continue;
    Supply& best = supplies.emplace_back(Supply{name});
    for_each_running(name, [&](const profile::Counter& counter, const Counts::Counter& counted) {
      if (best.group == -1 || names_in_group[counter.group] > names_in_group[best.group]) {
        best = {name, counter.source, counted, counter.group, counter.run};
      }
    });
    if (best.group != -1) continue;
    const std::optional<Id> event = counters_.contains(name) ? std::nullopt : SampledEvent(name);
    if (event && catalog_.events[*event].IsSimulated()) {
      const std::int64_t count = *event < counts.events.size() ? counts.events[*event].weight : 0;
      best = {name, catalog_.events[*event].source, {static_cast<double>(count)}};
      best.is_partial = catalog_.events[*event].is_partial;
      if (!HasSimulatedCounts(counts)) best.lack = "nothing here was simulated";
    } else if (event && *event < counts.events.size() &&
               counts.events[*event].samples >= kFewestSamples) {
      best = {name, "estimated", {static_cast<double>(counts.events[*event].weight)}};
    } else {
      best.lack = event || counts.sampling || run_totals_.contains(name)
                      ? "too little of the run falls here to have counts"
                      : "its counters were never read: the run was too short, or others held them";
    }
  }
  return supplies;
}

Figure Metrics::Evaluate(const Metric& metric, const Counts& counts) const {
  if (!metric.formula) return {.reason = metric.reason};
  const std::vector<Supply> supplies = FindSupplies(*metric.formula, counts);
  const auto counted =
      std::ranges::find_if(supplies, [](const Supply& s) { return s.group != -1; });
  const bool is_counted = counted != supplies.end();
  if (is_counted && counts.sampling && counts.sampling->intervals < kFewestSamples) {
    return {.reason = "too little of the run falls here to have counts"};
  }
  const double enabled = is_counted ? counted->counter.enabled_ns / 1e9 : 0;
  const Counts::Paused paused = is_counted ? counts.paused : Counts::Paused();
  const double cpu = std::max(counts.cpu_seconds.value_or(0) - paused.cpu_seconds, enabled);
  const double coverage = is_counted && cpu > 0 ? enabled / cpu : 1;
  const bool is_partial = !counts.are_exact && coverage < kEnoughCoverage;
  // Every count is scaled to the CPU time that the first covers, and the clocks are cut to it. If
  // that leaves out much, the counts are scaled to all of it instead.
  const double covered = is_partial ? cpu : enabled;
  const double cut = is_partial ? 1 : coverage;
  const bool is_from_later_run = is_counted && counted->run != 0;
  bool mixes_runs = false;
  const auto any = [&supplies](auto test) { return std::ranges::any_of(supplies, test); };
  const bool is_simulated = any([](const Supply& s) { return s.source == recording::kSimulated; });
  const auto clock = [&](const std::string& name) -> Value {
    if (catalog_.IsSimulated()) {
      return {.reason = "a simulation has no true time, so merge it with a run of `stallprof run`"};
    }
    if (counts.seconds && !counts.are_exact && any(std::mem_fn(&Supply::is_partial))) {
      return {.reason = "only a part of the run was simulated, so choose that part"};
    }
    mixes_runs |= is_from_later_run || is_simulated;
    const auto [measured, in_pauses] =
        name == "seconds"       ? std::pair(counts.seconds, paused.seconds)
        : name == "cpu_seconds" ? std::pair(counts.cpu_seconds, paused.cpu_seconds)
                                : std::pair(counts.thread_seconds, paused.thread_seconds);
    if (measured) return {std::max(*measured - in_pauses, 0.0) * cut};
    std::optional<double> own =
        is_counted && !is_from_later_run ? std::nullopt : SampledSeconds(counts);
    if (!own && is_counted) own = covered;
    if (own && name != "thread_seconds") return {*own};
    return {.reason = "this part of the run has no clock of its own"};
  };
  const auto evaluate = [&](bool scaled) {
    return metric.formula->Evaluate([&](const std::string& name) -> Value {
      if (IsClock(name)) return clock(name);
      const Supply& supply = *std::ranges::find(supplies, name, &Supply::name);
      if (!supply.lack.empty()) return {.reason = supply.lack};
      if (supply.source == "hardware" && run_totals_.at(name) == 0) {
        return {0, "its counters read 0 all through the run, as they do on a CPU that lacks them",
                true};
      }
      const bool is_scaled = scaled && supply.group != -1 &&
                             (is_partial || supply.group != counted->group || supply.TookTurns());
      // A run that was slower counted no more for it.
      const bool is_apart = supply.group != -1 && supply.run != counted->run;
      mixes_runs |= is_apart;
      const double whole_ns = is_apart && !is_partial ? supply.counter.enabled_ns : 1e9 * covered;
      return {supply.counter.value * (is_scaled ? whole_ns / supply.counter.running_ns : 1)};
    });
  };
  const Value value = evaluate(true);
  if (!value.reason.empty()) return {.reason = value.reason};

  const bool spans_groups =
      any([&](const Supply& s) { return s.group != -1 && s.group != counted->group; });
  const bool depends_on_scale =
      std::abs(evaluate(false).number - value.number) > kTolerance * std::abs(value.number);
  const bool took_turns = any([](const Supply& s) { return s.TookTurns(); });
  if (is_partial && (depends_on_scale || coverage < kLeastCoverage)) {
    const std::string reason =
        "the counts miss much of the CPU time, since a thread's end at its last sample; a region "
        "would be exact";
    if (coverage < kLeastCoverage && depends_on_scale) return {.reason = reason};
    return {value.number, "estimated", took_turns, reason};
  }
  if (took_turns && (spans_groups || depends_on_scale)) {
    return {value.number, "estimated", true,
            "its counters took turns with others, and were scaled up"};
  }
  if (any([](const Supply& s) { return s.source == "estimated"; })) {
    return {value.number, "estimated", false, "its counts are sums of sampling periods"};
  }
  if (mixes_runs) return {value.number, "estimated", false, "its terms come from different runs"};
  if (is_counted && counts.sampling && !counts.sampling->IsSteady()) {
    return {value.number, "estimated", false,
            "this code runs for less than a sampling period at a time, so its counts are mixed "
            "with those of the code around it; a region would be exact"};
  }
  if (supplies.empty()) return {value.number, "timer"};
  if (is_simulated) return {value.number, std::string(recording::kSimulated)};
  return {value.number,
          any([](const Supply& s) { return s.source == "hardware"; }) ? "hardware" : "software"};
}

void Metrics::AddColumns(Table& table, const std::vector<Counts>& rows,
                         bool with_unavailable) const {
  std::set<std::string> seldom_needed = {"mips", "instructions_per_load_store"};
  if (std::ranges::any_of(catalog_.events, &profile::Event::IsSimulated)) {
    seldom_needed.insert({"load_stores_per_miss", "loads_per_miss", "stores_per_miss",
                          "l2_hit_rate", "l3_hit_rate", "loads_per_tlb_miss"});
  }
  std::vector<std::vector<std::string>> estimates(rows.size());
  std::set<std::string> doubts;
  for (const Metric& metric : metrics_) {
    if (!metric.formula && !with_unavailable) continue;
    if (table.IndexOf(metric.name)) {
      table.notes.push_back(fmt::format(
          "The metric {} is left out, since this view has a column of that name. Rename it.",
          metric.name));
      continue;
    }
    std::vector<Figure> figures;
    figures.reserve(rows.size());
    for (const Counts& counts : rows) figures.push_back(Evaluate(metric, counts));
    if (!with_unavailable &&
        std::ranges::none_of(figures, [](const Figure& f) { return f.value.has_value(); })) {
      continue;
    }
    const bool in_text = !metric.is_count && !seldom_needed.contains(metric.name);
    table.columns.push_back({metric.name,
                             metric.unit == "share" ? Column::Type::kShare : Column::Type::kNumber,
                             in_text});
    for (std::size_t row = 0; row < rows.size(); ++row) {
      table.rows[row].push_back(OrNull(figures[row].value));
      if (figures[row].source != "estimated") continue;
      estimates[row].push_back(metric.name);
      if (in_text) doubts.insert(figures[row].reason);
    }
  }
  table.columns.push_back({"estimated_metrics", Column::Type::kText, false});
  for (std::size_t row = 0; row < rows.size(); ++row) {
    table.rows[row].push_back(OrNull(fmt::format("{}", fmt::join(estimates[row], " "))));
  }
  for (const std::string& doubt : doubts) {
    table.notes.push_back(fmt::format("A metric is an estimate (~) where {}.", doubt));
  }
  table.notes.insert(table.notes.end(), notes_.begin(), notes_.end());
}

}  // namespace stallprof::analysis
