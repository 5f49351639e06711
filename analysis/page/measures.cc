#include "analysis/page/measures.h"

#include <absl/strings/str_replace.h>

#include <map>

#include "analysis/data_view.h"
#include "analysis/waits/search.h"

namespace stallprof::analysis {
namespace {

using profile::Id;
using profile::kNoId;
using recording::CallKind;

// About 9 bytes of the page for each.
constexpr std::size_t kMainEntries = 800'000;
constexpr std::size_t kSharedEntries = 200'000;  // For the other events, and again for counters.
constexpr std::size_t kTotalsEntries = 30'000;

class Gatherer {
 public:
  Gatherer(const Selection& selection, const Lanes& lanes, PlaceTree& tree)
      : selection_(selection), catalog_(selection.catalog()), lanes_(lanes), tree_(tree) {}

  void AddEvents() {
    for (Id id = 0; const profile::Event& event : catalog_.events) {
      const Selection own = selection_.OfEvent(id++);
      const std::vector<DataCost> costs = DataCosts(own);
      Measure::About about{
          event.name,           "sampled", 0, event.counts_time, own.sum().latency > 0,
          DataNotes(own, costs)};
      for (const DataCost& cost : costs) {
        if (cost.IsEstimated()) about.estimated_buckets.push_back(cost.bucket);
      }
      measures_.emplace_back(about, &event == &selection_.event()
                                        ? kMainEntries
                                        : kSharedEntries / (catalog_.events.size() - 1));
    }
    selection_.ForEachSampleOfAnyEvent([this](Id thread, const profile::Sample& sample) {
      Measure& measure = measures_[sample.event];
      measure.Add({tree_.NodeOf(static_cast<Id>(sample.path)), static_cast<Id>(sample.bucket),
                   static_cast<Id>(sample.field)},
                  {lanes_.Of(thread), 0, sample.time_ns, sample.weight,
                   measure.about().is_by_latency ? sample.latency : sample.stall});
    });
  }

  // Of counters with one name, the first. One that took turns is scaled up.
  void AddCounters() {
    std::map<std::string, Id> firsts;
    std::vector<Id> measure_of;
    for (const profile::Counter& counter : catalog_.counters) {
      const bool is_first = firsts.try_emplace(counter.name, measures_.size()).second;
      measure_of.push_back(is_first ? firsts[counter.name] : kNoId);
      if (!is_first) continue;
      measures_.emplace_back(Measure::About{counter.name, "counted", 0, false},
                             kSharedEntries / catalog_.counters.size());
    }
    selection_.ForEachInterval([&](Id thread, const profile::Interval& interval) {
      if (interval.running_ns <= 0) return;
      const double scale = Seconds(interval.enabled_ns) / Seconds(interval.running_ns);
      const auto first = static_cast<std::size_t>(interval.first_counter);
      for (std::size_t i = 0; i < interval.counts.size() && first + i < measure_of.size(); ++i) {
        if (measure_of[first + i] == kNoId) continue;
        measures_[measure_of[first + i]].Add(
            {tree_.NodeOf(static_cast<Id>(interval.path)), kNoId, kNoId},
            {lanes_.Of(thread), 0, interval.time_ns,
             std::llround(scale * static_cast<double>(interval.counts[i]))});
      }
    });
  }

  void AddCalls(const Calls& calls) {
    using Test = bool (*)(CallKind);
    const std::array<std::pair<const char*, Test>, 4> families = {
        {{"MPI", recording::IsMpi},
         {"OpenMP waits", recording::IsOpenMpWait},
         {"I/O", [](CallKind kind) { return kind == CallKind::kIo; }},
         {"blocked", recording::IsBlocking}}};
    std::array<std::vector<std::size_t>, recording::kCallKindNames.size()> targets;
    for (const auto& [name, holds] : families) {
      const std::size_t family = Open({name, "calls"});
      for (std::size_t kind = 0; kind < targets.size(); ++kind) {
        if (!holds(static_cast<CallKind>(kind))) continue;
        targets[kind] = {family};
        if (static_cast<CallKind>(kind) == CallKind::kIo) continue;
        targets[kind].push_back(Open({Spaced(recording::kCallKindNames[kind]), "calls", 1}));
      }
    }
    calls.ForEach([&](const profile::CallRow& row, const profile::CallSite& site) {
      if (site.nested) return;
      for (const std::size_t measure : targets[site.kind_id]) {
        AddTotal(measure, row.thread, site, row.ns);
      }
    });
  }

  void AddWaits(const profile::CallLists& lists) {
    if (lists.traces.empty()) return;
    const std::size_t first = measures_.size();
    for (const PatternName& pattern : kPatterns) {
      const bool is_root = measures_.size() == first;
      const std::size_t parent = first + static_cast<std::size_t>(pattern.parent);
      Open({is_root ? "all waits" : Spaced(pattern.name), "waits",
            is_root ? 0 : measures_[parent].about().depth + 1});
    }
    for (const WaitTotal& total : FindWaits(selection_, lists, false).totals) {
      if (total.waiter.site == kNoId) continue;
      for (Pattern pattern = total.pattern;; pattern = NameOf(pattern).parent) {
        AddTotal(first + static_cast<std::size_t>(pattern), total.waiter.thread,
                 lists.sites[total.waiter.site], total.ns);
        if (pattern == Pattern::kAll) break;
      }
    }
  }

  std::vector<Measure> Finish() {
    std::erase_if(measures_, [](const Measure& measure) {
      return measure.added() == 0 && measure.about().kind != "sampled";
    });
    const std::vector<Id> node_ids = tree_.Order();
    for (Measure& measure : measures_) measure.Finish(node_ids);
    return std::move(measures_);
  }

 private:
  static std::string Spaced(std::string_view name) {
    return absl::StrReplaceAll(std::string(name), {{"_", " "}});
  }

  std::size_t Open(Measure::About about) {
    measures_.emplace_back(std::move(about), kTotalsEntries);
    return measures_.size() - 1;
  }

  void AddTotal(std::size_t measure, Id thread, const profile::CallSite& site, std::int64_t ns) {
    if (lanes_.Of(thread) == kNoId) return;
    measures_[measure].Add({tree_.NodeOfCall(site.path, site.name), kNoId, kNoId},
                           {lanes_.Of(thread), 0, 0, ns});
  }

  const Selection& selection_;
  const profile::Catalog& catalog_;
  const Lanes& lanes_;
  PlaceTree& tree_;
  std::vector<Measure> measures_;
};

}  // namespace

std::vector<Measure> GatherMeasures(const Selection& selection, const Calls& calls,
                                    const Lanes& lanes, PlaceTree& tree) {
  Gatherer gatherer(selection, lanes, tree);
  gatherer.AddEvents();
  gatherer.AddCounters();
  gatherer.AddCalls(calls);
  gatherer.AddWaits(calls.lists());
  return gatherer.Finish();
}

}  // namespace stallprof::analysis
