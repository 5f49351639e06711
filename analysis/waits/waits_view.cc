#include <fmt/format.h>
#include <fmt/ranges.h>

#include <set>

#include "analysis/calls.h"
#include "analysis/counts.h"
#include "analysis/views.h"
#include "analysis/waits/search.h"

namespace stallprof::analysis {
namespace {

using profile::Id;
using profile::kNoId;
using Type = Column::Type;

// A process's place in a Cartesian communicator.
struct GridPlace {
  Id process;
  std::int64_t context;
  std::vector<std::int64_t> sizes;
  std::vector<std::int64_t> coordinates;

  std::string Text() const { return fmt::format("{}", fmt::join(coordinates, ",")); }
};

std::vector<GridPlace> GridPlacesOf(const profile::CallLists& lists) {
  std::vector<GridPlace> places;
  for (const profile::TopologyRow& row : lists.topologies) {
    if (places.empty() || row.dimension == 0) places.push_back({row.process, row.context});
    places.back().sizes.push_back(row.size);
    places.back().coordinates.push_back(row.coordinate);
  }
  return places;
}

class Wording {
 public:
  Wording(const profile::Catalog& catalog, const profile::CallLists& lists)
      : catalog_(catalog), lists_(lists) {
    for (const GridPlace& place : GridPlacesOf(lists))
      coordinates_.try_emplace(place.process, place.Text());
  }

  Cell Rank(Party party) const { return party.thread == kNoId ? Cell() : OrNull(RankOf(party)); }
  Cell Thread(Party party) const {
    return party.thread == kNoId ? Cell() : Cell(catalog_.threads[party.thread].tid);
  }
  std::string Call(Party party) const {
    return party.site == kNoId ? "" : lists_.sites[party.site].name;
  }
  std::string Site(Party party) const {
    return party.site == kNoId
               ? ""
               : PathText(catalog_, OwnPart(catalog_, lists_.sites[party.site].path));
  }
  std::string CallAndSite(Party party) const { return Call(party) + " < " + Site(party); }

  // In its process's first topology.
  Cell Coordinates(Party party) const {
    if (party.thread == kNoId) return {};
    const auto found = coordinates_.find(catalog_.threads[party.thread].process);
    return found == coordinates_.end() ? Cell() : Cell(found->second);
  }

  // As one who is in the process of `speaker` would say it.
  std::string Name(Party party, Party speaker) const {
    const std::optional<std::int64_t> rank = RankOf(party);
    return rank && rank != RankOf(speaker)
               ? fmt::format("rank {}", *rank)
               : fmt::format("thread {}", catalog_.threads[party.thread].tid);
  }

  std::string Cause(const WaitTotal& total) const {
    if (total.origin.thread == kNoId) return "many others, each for a short time";
    std::string what = total.origin.site != kNoId ? CallAndSite(total.origin)
                       : total.path != kNoId      ? PathText(catalog_, total.path)
                                                  : "outside traced calls, and not sampled";
    if (total.origin.thread == total.cause.thread) return what;
    return fmt::format("waiting for {}: {}", Name(total.origin, total.cause), what);
  }

 private:
  std::optional<std::int64_t> RankOf(Party party) const {
    return catalog_.processes[catalog_.threads[party.thread].process].rank;
  }

  const profile::Catalog& catalog_;
  const profile::CallLists& lists_;
  std::map<Id, std::string> coordinates_;  // By process.
};

}  // namespace

Table WaitsView(const Selection& selection, const TraceOptions& options) {
  const Calls calls(selection);
  const FoundWaits found = FindWaits(selection, calls.lists(), options.compensates);
  const bool has_threads = std::ranges::any_of(
      found.totals, [](const WaitTotal& total) { return total.pattern > Pattern::kThreads; });
  Table table{{{"pattern", Type::kText},
               {"parent", Type::kText, false},
               {"seconds", Type::kSeconds},
               {"count", Type::kCount},
               {"rank", Type::kCount},
               {"thread", Type::kCount, has_threads},
               {"coordinates", Type::kText},
               {"call", Type::kText},
               {"site", Type::kText},
               {"cause_rank", Type::kCount, false},
               {"cause_thread", Type::kCount, false},
               {"cause_coordinates", Type::kText, false},
               {"cause_call", Type::kText, false},
               {"cause_site", Type::kText, false},
               {"cause", Type::kText, false},
               {"cause_share", Type::kShare, false},
               {"origin_rank", Type::kCount, false},
               {"origin_thread", Type::kCount, false}}};
  table.notes = found.notes;
  bool has_polls = false;
  const Wording words(selection.catalog(), calls.lists());
  for (const WaitTotal& total : found.totals) {
    const PatternName& pattern = NameOf(total.pattern);
    const bool has_cause = total.cause.thread != kNoId;
    const std::string cause = words.Cause(total);
    table.rows.push_back(
        {std::string(pattern.name), std::string(NameOf(pattern.parent).name), Seconds(total.ns),
         total.count, words.Rank(total.waiter), words.Thread(total.waiter),
         words.Coordinates(total.waiter), words.Call(total.waiter), words.Site(total.waiter),
         words.Rank(total.cause), words.Thread(total.cause), words.Coordinates(total.cause),
         OrNull(words.Call(total.cause)), OrNull(words.Site(total.cause)), cause,
         has_cause ? Cell(total.share) : Cell(), words.Rank(total.origin),
         words.Thread(total.origin)});
    table.details.push_back(
        {has_cause ? fmt::format("for {}, {:.0f}% {}{}", words.Name(total.cause, total.waiter),
                                 100 * total.share,
                                 total.origin.thread == total.cause.thread ? "in " : "", cause)
                   : "for " + cause});
    const std::string call = words.Call(total.waiter);
    has_polls |= call.starts_with("MPI_Test") || call == "MPI_Iprobe" || call == "MPI_Improbe";
  }
  if (has_polls) {
    table.notes.emplace_back(
        "A run of tests or probes that found nothing counts as one wait, with any work that the "
        "program did between them.");
  }
  return table;
}

Table WaitsByPattern(const Table& waits) {
  std::array<double, kPatterns.size()> seconds{};
  for (const std::vector<Cell>& row : waits.rows) {
    const auto pattern =
        std::ranges::find(kPatterns, waits.Get<std::string>(row, "pattern"), &PatternName::name);
    seconds[pattern - kPatterns.begin()] += waits.Get<double>(row, "seconds");
  }
  const auto parent = [](std::size_t i) { return static_cast<std::size_t>(kPatterns[i].parent); };
  for (std::size_t i = kPatterns.size() - 1; i > 0; --i) seconds[parent(i)] += seconds[i];
  Table tree{{{"pattern", Type::kText},
              {"seconds", Type::kSeconds},
              {"share", Type::kShare},
              {"depth", Type::kCount, false}}};
  std::array<std::int64_t, kPatterns.size()> depths{};
  for (std::size_t i = 0; i < kPatterns.size(); ++i) {
    if (i != 0) depths[i] = depths[parent(i)] + 1;
    if (seconds[i] == 0) continue;
    tree.rows.push_back(
        {std::string(kPatterns[i].name), seconds[i], seconds[i] / seconds[0], depths[i]});
  }
  return tree;
}

Table TopologyView(const Selection& selection, const TraceOptions& options) {
  const profile::Catalog& catalog = selection.catalog();
  const Calls calls(selection);
  Table table{{{"grid", Type::kText},
               {"topology", Type::kCount, false},
               {"coordinates", Type::kText},
               {"rank", Type::kCount},
               {"wait_seconds", Type::kSeconds},
               {"caused_seconds", Type::kSeconds}}};
  std::vector<GridPlace> places = GridPlacesOf(calls.lists());
  if (places.empty()) {
    table.notes = {"The program made no Cartesian communicator."};
    return table;
  }
  const FoundWaits found = FindWaits(selection, calls.lists(), options.compensates);
  table.notes = found.notes;
  std::vector<std::int64_t> waited_ns(catalog.processes.size());
  std::vector<std::int64_t> caused_ns(catalog.processes.size());
  for (const WaitTotal& total : found.totals) {
    waited_ns[catalog.threads[total.waiter.thread].process] += total.ns;
    if (total.origin.thread == kNoId) continue;
    caused_ns[catalog.threads[total.origin.thread].process] += total.ns;
  }
  std::map<std::int64_t, std::int64_t> numbers;  // By context.
  for (const GridPlace& place : places) numbers.try_emplace(place.context, std::ssize(numbers));
  std::ranges::stable_sort(places, {}, [&](const GridPlace& place) {
    return std::tie(numbers[place.context], place.coordinates);
  });
  std::set<Id> chosen;
  for (Id thread = 0; thread < catalog.threads.size(); ++thread) {
    if (selection.threads()[thread]) chosen.insert(catalog.threads[thread].process);
  }
  const auto seconds = [&](std::int64_t ns) {
    return calls.lists().traces.empty() ? Cell() : Cell(Seconds(ns));
  };
  for (const GridPlace& place : places) {
    if (!chosen.contains(place.process)) continue;
    table.rows.push_back({fmt::format("{}", fmt::join(place.sizes, "x")), numbers[place.context],
                          place.Text(), OrNull(catalog.processes[place.process].rank),
                          seconds(waited_ns[place.process]), seconds(caused_ns[place.process])});
  }
  return table;
}

// The first topology, with its last dimension across.
Table TopologyGrid(const Table& topology) {
  const std::vector<Cell>& first = topology.rows[0];
  Table grid{{{"waits on " + topology.Get<std::string>(first, "grid"), Type::kText}}};
  for (const std::vector<Cell>& row : topology.rows) {
    if (row[1] != first[1]) break;
    const auto& coordinates = topology.Get<std::string>(row, "coordinates");
    const std::size_t last = coordinates.rfind(',') + 1;
    const Cell line = coordinates.substr(0, last) + "*";
    const std::string across = coordinates.substr(last);
    if (!grid.IndexOf(across)) grid.columns.push_back({across, Type::kSeconds, true, "-"});
    if (grid.rows.empty() || grid.rows.back()[0] != line) grid.rows.push_back({line});
    grid.rows.back().resize(grid.columns.size());
    grid.rows.back()[*grid.IndexOf(across)] = row[*topology.IndexOf("wait_seconds")];
  }
  for (std::vector<Cell>& row : grid.rows) row.resize(grid.columns.size());
  return grid;
}

}  // namespace stallprof::analysis
