// Bound by synchronisation or communication: who waits, and for what.
#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "analysis/advice/rules.h"
#include "analysis/counts.h"
#include "analysis/mpi_sites.h"
#include "analysis/sharing.h"
#include "analysis/views.h"

namespace stallprof::analysis {
namespace {

using profile::Id;
using profile::kNoId;
using recording::CallKind;

CodePlace PlaceOfFunction(const profile::Catalog& catalog, Id id) {
  const profile::Function& function = catalog.functions[id];
  return {Brief(function.name), id, function.file, function.line};
}

// Work is moved or made parallel by its caller, so that is named too: past all inlined calls.
std::string CallerText(const Facts& facts, Id function) {
  const profile::Profile& profile = facts.selection.profile();
  const std::vector<profile::Path>& paths = facts.catalog().paths;
  std::map<Id, double> callers;
  for (const profile::Total& total : facts.own.totals()) {
    Id path = OwnPart(facts.catalog(), total.path);
    if (profile.LocationOf(path).function != function) continue;
    do {
      path = paths[path].parent;
    } while (path != kNoId && profile.LocationOf(path).inlined);
    if (path == kNoId || IsRuntime(facts.catalog(), profile.LocationOf(path))) continue;
    callers[profile.LocationOf(path).function] += static_cast<double>(total.tally.weight);
  }
  return callers.empty() ? ""
                         : " under " + Brief(facts.catalog().functions[Costliest(callers)].name);
}

Advice ForLateRank(const Facts& facts, const SlowestRank& slowest) {
  constexpr double kMostFromCores = 0.15;  // Busy neighbours can slow a core this much.
  const profile::Catalog& catalog = facts.catalog();
  const auto ranks = static_cast<double>(std::max<std::int64_t>(catalog.run.ranks, 2));
  const std::string late = fmt::format("it spends {} longer outside MPI than the others do",
                                       FormatSeconds(slowest.late_seconds));
  Advice advice{.hypothesis = "communication",
                .finding = "load imbalance",
                .place = {fmt::format("rank {}", slowest.rank)},
                .share = slowest.late_share * (ranks - 1) / ranks,
                .view = catalog.run.traced ? "waits" : "mpi",
                .who = fmt::format("rank {}", slowest.rank)};
  if (slowest.queued_seconds > slowest.function_seconds) {
    advice.finding = "shared cores";
    advice.evidence =
        fmt::format("Rank {} is late because it shares its core: {}.", slowest.rank, late);
    advice.action = "Give each rank a core of its own.";
    return advice;
  }
  if (!slowest.function) {
    advice.evidence = fmt::format("Rank {} is late: {}, in no one function.", slowest.rank, late);
    advice.action = fmt::format("Compare --rank {} with another, and rebalance it.", slowest.rank);
    advice.view = "functions";
    return advice;
  }
  const bool is_io = slowest.activity == CallKind::kIo;
  const bool sleeps = slowest.activity == CallKind::kSleep;
  advice.place = PlaceOfFunction(catalog, *slowest.function);
  advice.evidence =
      fmt::format("Rank {} is late because of {}{}: {}, and {} longer there.", slowest.rank,
                  is_io    ? "I/O in "
                  : sleeps ? "sleeps in "
                           : "",
                  advice.place.text, late, FormatSeconds(slowest.function_seconds));
  advice.place.text +=
      fmt::format("{}, in rank {}", CallerText(facts, *slowest.function), slowest.rank);
  advice.action = is_io    ? "Spread that I/O over the ranks, or do less of it."
                  : sleeps ? "Remove the sleep: the others wait for it."
                  : slowest.late_share < kMostFromCores
                      ? "Rebalance this rank, unless its core is just slower: give some of that "
                        "work to the others."
                      : "Rebalance this rank: give some of that work to the others.";
  if (is_io) advice.view = "io";
  if (is_io || sleeps) advice.share = slowest.late_share;
  return advice;
}

void ExplainMpiTime(const Facts& facts, const MpiSite& site, Advice& advice) {
  constexpr std::int64_t kManyCalls = 10'000;
  constexpr std::int64_t kSmallMessageBytes = 1024;
  constexpr std::int64_t kLongestQuickNs = 50'000;  // A call that takes longer waits for something.
  const bool polls =
      site.call.starts_with("MPI_Test") || site.call == "MPI_Iprobe" || site.call == "MPI_Improbe";
  if (polls && site.calls >= kManyCalls) {
    advice.finding = "polling";
    advice.evidence += fmt::format(" That is {} calls.", FormatCount(site.calls));
    advice.action = "Poll less often, and do more work between the polls.";
    advice.view = "mpi";
    return;
  }
  if (site.calls >= kManyCalls && site.bytes() / site.calls < kSmallMessageBytes &&
      site.ns / site.calls < kLongestQuickNs) {
    const bool is_collective = site.kind == CallKind::kCollective;
    advice.finding = is_collective ? "frequent collectives" : "small messages";
    advice.evidence += fmt::format(
        " That is {} calls with {} each.", FormatCount(site.calls),
        FormatBytes(static_cast<double>(site.bytes()) / static_cast<double>(site.calls)));
    advice.action = is_collective
                        ? "Combine them into one call on an array, or make them less often."
                        : "Pack them into fewer and larger messages.";
    advice.view = "messages";
    return;
  }
  const Table waits = facts.catalog().run.traced ? WaitsView(facts.selection, {}) : Table();
  double waiting = 0;
  for (const std::vector<Cell>& row : waits.rows) waiting += waits.Get<double>(row, "seconds");
  if (2 * waiting > advice.share * facts.life) {
    const std::vector<Cell>& worst = waits.rows[0];
    const auto* cause = waits.Find<std::string>(worst, "cause");
    advice.finding = "waiting in MPI";
    advice.evidence += fmt::format(" {} of it is waiting, most of all as {}{}.",
                                   FormatSeconds(waiting), waits.Get<std::string>(worst, "pattern"),
                                   cause == nullptr ? "" : ", for " + Brief(*cause));
    advice.action =
        "Even out the work between these calls, or start them without blocking and work on.";
    advice.view = "waits";
  } else if (facts.catalog().run.traced) {
    advice.evidence += " The trace shows that most of it moves data.";
    advice.action = "Send less, or start the transfer without blocking and work on.";
  } else {
    advice.is_hint = true;
    advice.action = "Run with --trace to tell waiting from moving data.";
    advice.command = facts.Command("run --trace");
  }
}

}  // namespace

void FindMpiTime(const Facts& facts, Findings& findings) {
  if (!facts.parallel || !facts.parallel->has_mpi) return;
  const ParallelFigures& figures = *facts.parallel;
  double seconds = figures.mpi - figures.mpi_start;
  if (figures.slowest && figures.slowest->is_notable() &&
      figures.slowest->late_seconds >= kNotableSeconds) {
    findings.push_back(ForLateRank(facts, *figures.slowest));
    seconds -= figures.mpi_imbalance;
  }
  std::vector<MpiSite> sites = MpiSites(facts.selection, facts.calls);
  std::erase_if(sites, [&seconds](const MpiSite& site) {
    if (site.call == "MPI_Finalize") seconds -= Seconds(site.ns);
    return site.kind == CallKind::kMpiStartAndEnd;
  });
  if (seconds < std::max(kNotableShare * facts.life, kNotableSeconds) || sites.empty()) return;
  const CodePlace place = PlaceOfPath(facts.catalog(), sites[0].path);
  const double share = seconds / facts.life;
  ExplainMpiTime(
      facts, sites[0],
      findings.emplace_back(Advice{
          "communication", "MPI time", place, share,
          fmt::format(
              "MPI takes {} of the time beyond any wait for a late rank, most of all {} in {}.",
              FormatPercent(share), sites[0].call, place.text),
          "", "mpi"}));
}

void FindOpenMpWaits(const Facts& facts, Findings& findings) {
  if (!facts.parallel) return;
  const ParallelFigures& figures = *facts.parallel;
  const double least = std::max(kNotableShare * facts.life, kNotableSeconds);
  const auto share = [&facts](double seconds) { return FormatPercent(seconds / facts.life); };
  if (figures.openmp_idle >= least) {
    std::vector<bool> is_serial = PathsInOpenMp(facts.catalog());
    is_serial.flip();
    const OwnCost cost = CostOf(facts, is_serial);
    CodePlace place = cost.path == kNoId ? CodePlace{"the code between regions"}
                                         : PlaceOfPath(facts.catalog(), cost.path);
    if (cost.path != kNoId) place.text += CallerText(facts, place.function);
    findings.push_back(
        {.hypothesis = "synchronisation",
         .finding = "serial code",
         .place = place,
         .share = figures.openmp_idle / facts.life,
         .evidence = fmt::format("OpenMP threads are idle {} of the time while one runs "
                                 "alone, most of all in {}.",
                                 share(figures.openmp_idle), place.text),
         .action = "Make that code parallel too, or use fewer threads.",
         .view = "openmp"});
  }
  const double waiting = figures.openmp_wait - figures.openmp_idle;
  if (waiting < least || !figures.region) return;
  const WaitingRegion& region = *figures.region;
  const bool is_locks = region.lock_seconds > region.wait_seconds / 2;
  findings.push_back(
      {"synchronisation",
       is_locks ? "lock contention" : "thread imbalance",
       {fmt::format("{}, region at {}", Brief(region.function), Brief(region.place))},
       waiting / facts.life,
       fmt::format("OpenMP threads wait {} of the time, and {} in the region at {}.",
                   share(waiting), share(region.wait_seconds), Brief(region.place)),
       is_locks ? "Hold its locks and critical sections for less time, or use a reduction."
                : "Rebalance its work, as with schedule(dynamic).",
       "openmp"});
}

// A wait for a condition may be a thread's whole job, and so may the sleeps of one that is idle.
void FindBlocking(const Facts& facts, Findings& findings) {
  if (!facts.calls.Notes().empty()) return;
  const profile::Catalog& catalog = facts.catalog();
  for (const CallKind kind : {CallKind::kLock, CallKind::kSleep}) {
    const bool is_lock = kind == CallKind::kLock;
    const double least = std::max((is_lock ? 1 : 2) * kNotableShare * facts.life, kNotableSeconds);
    double seconds = 0;
    for (const profile::CallTime& time : facts.calls.lists().times) {
      if (time.kind() == kind) seconds += Seconds(time.ns);
    }
    if (seconds < least || (!is_lock && facts.parallel)) continue;
    std::map<Id, double> by_path;
    seconds = 0;
    facts.calls.ForEach([&](const profile::CallRow& row, const profile::CallSite& site) {
      const profile::Thread& thread = catalog.threads[row.thread];
      const bool is_main = thread.tid == catalog.processes[thread.process].pid;
      if (site.kind() != kind || site.nested ||
          (!is_lock && (!is_main || catalog.threads.size() > 1)))
        return;
      by_path[OwnPart(catalog, site.path)] += Seconds(row.ns);
      seconds += Seconds(row.ns);
    });
    if (seconds < least) continue;
    const CodePlace place = PlaceOfPath(catalog, Costliest(by_path));
    const double share = std::min(seconds / facts.life, 1.0);
    findings.push_back(
        {"synchronisation", is_lock ? "lock contention" : "sleeping", place, share,
         fmt::format("{} of the time goes to {}, most of all in {}.", FormatPercent(share),
                     is_lock ? "waiting for locks" : "sleep", place.text),
         is_lock
             ? "Hold the lock for less time, or give each thread data of its own and combine it "
               "at the end."
             : "Wait for the event itself rather than sleep, or sleep for less.",
         "blocked"});
  }
}

}  // namespace stallprof::analysis
