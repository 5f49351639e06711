#include <algorithm>
#include <array>

#include "analysis/calls.h"
#include "analysis/metrics.h"
#include "analysis/page/lanes.h"
#include "analysis/summary.h"
#include "analysis/views.h"

namespace stallprof::analysis {
namespace {

using Type = Column::Type;

constexpr std::array kWallKeys = {"compute_seconds",    "mpi_seconds",  "openmp_wait_seconds",
                                  "io_seconds",         "wait_seconds", "paused_seconds",
                                  "unexplained_seconds"};

// The parts of a thread's life, by kWallKeys. Its CPU time and its time in the run queue are not
// known apart for calls and for the rest, so the rest is given as much of them as it has room for.
std::array<std::int64_t, kWallKeys.size()> SplitWall(const profile::Thread& thread,
                                                     const TimeByKind& calls) {
  const std::int64_t mpi = calls.Sum(recording::IsMpi);
  const std::int64_t openmp = calls.Sum(recording::IsOpenMpWait);
  const std::int64_t io = calls[recording::CallKind::kIo];
  const std::int64_t wait = calls.Sum(recording::IsBlocking);
  std::int64_t rest = thread.end_ns - thread.start_ns - mpi - openmp - io - wait;
  const auto take = [&rest](std::int64_t most) {
    const std::int64_t part = std::max<std::int64_t>(std::min(rest, most), 0);
    rest -= part;
    return part;
  };
  const std::int64_t paused = take(thread.paused_ns);
  const std::int64_t compute =
      take(thread.user_ns + thread.kernel_ns + thread.queued_ns.value_or(0));
  return {compute, mpi, openmp, io, wait, paused, take(rest)};
}

// Text shows a column only if it holds a hundredth of some thread's life, and never what follows
// from the others.
void AddWallColumns(const Selection& selection, const std::vector<const profile::Thread*>& threads,
                    Table& table) {
  const Calls calls(selection);
  const bool are_timed = calls.AreTimed();
  const std::vector<TimeByKind> times = calls.ByThread();
  const std::size_t first = table.columns.size();
  for (const char* key : kWallKeys) table.columns.push_back({key, Type::kSeconds, false});
  table.columns.push_back({"queued_seconds", Type::kSeconds, false});
  table.columns.push_back({"wall_seconds", Type::kSeconds, false});
  for (std::size_t i = 0; i < threads.size(); ++i) {
    const profile::Thread& thread = *threads[i];
    const std::int64_t wall_ns = thread.end_ns - thread.start_ns;
    std::vector<Cell>& row = table.rows[i];
    const auto add = [&](std::optional<std::int64_t> ns) {
      table.columns[row.size()].in_text |= row.size() != first && ns > wall_ns / 100;
      Cell& cell = row.emplace_back();
      if (ns) cell = Seconds(*ns);
    };
    for (const std::int64_t ns :
         SplitWall(thread, times[&thread - selection.catalog().threads.data()])) {
      add(are_timed ? std::optional(ns) : std::nullopt);
    }
    add(thread.queued_ns);
    row.emplace_back(Seconds(wall_ns));
  }
}

}  // namespace

Table LaneTimes(const Selection& selection, const Lanes& lanes) {
  const profile::Catalog& catalog = selection.catalog();
  const Calls calls(selection);
  const std::vector<TimeByKind> times = calls.ByThread();
  const std::vector<Counts> by_thread = CountsByThread(selection);
  Table table{{{"name", Type::kText}, {"cpu_seconds", Type::kSeconds}}};
  if (calls.AreTimed()) {
    for (const char* key : kWallKeys) table.columns.push_back({key, Type::kSeconds, false});
  }
  std::vector<Counts> counts;
  for (const Lanes::Lane& lane : lanes.all()) {
    Counts& sum = counts.emplace_back();
    std::array<std::int64_t, kWallKeys.size()> parts{};
    std::optional<double> longest;
    for (const profile::Id id : lane.threads) {
      sum += by_thread[id];
      longest = std::max(longest, by_thread[id].seconds);
      if (lane.threads.size() > 1 && IsIdle(TimesOf(catalog.threads[id]))) continue;
      std::ranges::transform(parts, SplitWall(catalog.threads[id], times[id]), parts.begin(),
                             std::plus());
    }
    sum.seconds = longest;
    std::vector<Cell>& row =
        table.rows.emplace_back(std::vector<Cell>{lane.name, OrNull(sum.cpu_seconds)});
    for (std::size_t i = 0; row.size() < table.columns.size(); ++i) {
      table.columns[row.size()].in_text |= parts[i] != 0;
      row.emplace_back(Seconds(parts[i]));
    }
  }
  Metrics(selection.profile()).AddColumns(table, counts, /*with_unavailable=*/false);
  return table;
}

Table ThreadsView(const Selection& selection) {
  const profile::Catalog& catalog = selection.catalog();
  Table table{{{"name", Type::kText},
               {"host", Type::kText},
               {"rank", Type::kCount, catalog.run.ranks > 0},
               {"pid", Type::kCount},
               {"tid", Type::kCount},
               {"user_seconds", Type::kSeconds},
               {"kernel_seconds", Type::kSeconds},
               {"blocked_seconds", Type::kSeconds},
               {"program", Type::kText, false}}};
  std::vector<const profile::Thread*> threads;
  for (std::size_t i = 0; i < catalog.threads.size(); ++i) {
    if (selection.threads()[i]) threads.push_back(&catalog.threads[i]);
  }
  std::ranges::stable_sort(threads, std::greater(), [](const profile::Thread* thread) {
    return thread->user_ns + thread->kernel_ns;
  });
  const std::vector<Counts> by_thread = CountsByThread(selection);
  std::vector<Counts> counts;
  for (const profile::Thread* thread : threads) {
    const profile::Process& process = catalog.processes[thread->process];
    const ThreadTimes times = TimesOf(*thread);
    const auto clocked = [&catalog](double seconds) {
      return catalog.HasClocks() ? Cell(seconds) : Cell();
    };
    table.rows.push_back({OrNull(thread->name), process.host, OrNull(process.rank), process.pid,
                          thread->tid, clocked(times.user), clocked(times.kernel),
                          clocked(times.blocked), OrNull(process.program)});
    counts.push_back(by_thread[thread - catalog.threads.data()]);
  }
  AddWallColumns(selection, threads, table);
  Metrics(selection.profile()).AddColumns(table, counts, /*with_unavailable=*/false);
  if (selection.is_filtered()) {
    table.notes.emplace_back("A thread's times and metrics cover its whole life.");
  }
  return table;
}

}  // namespace stallprof::analysis
