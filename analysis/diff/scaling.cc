#include "analysis/diff/scaling.h"

#include <algorithm>

#include "analysis/summary.h"
#include "analysis/waits/search.h"

namespace stallprof::analysis {
namespace {

// Of a run in which no thread used MPI or OpenMP.
ParallelFigures PlainFigures(const Selection& selection, const Calls& calls) {
  ParallelFigures figures;
  const std::vector<TimeByKind> times = calls.ByThread();
  for (profile::Id id = 0; id < times.size(); ++id) {
    const profile::Thread& thread = selection.catalog().threads[id];
    if (!selection.threads()[id] || IsIdle(TimesOf(thread))) continue;
    const double io = Seconds(times[id][recording::CallKind::kIo]);
    const double blocked = Seconds(times[id].Sum(recording::IsBlocking));
    figures.io += io;
    figures.blocked += blocked;
    figures.compute +=
        std::max(Seconds(thread.end_ns - thread.start_ns - thread.paused_ns) - io - blocked, 0.0);
  }
  return figures;
}

double TracedMpiWaits(const Selection& selection, const Calls& calls) {
  double seconds = 0;
  for (const WaitTotal& total : FindWaits(selection, calls.lists(), false).totals) {
    if (total.pattern < Pattern::kThreads) seconds += Seconds(total.ns);
  }
  return seconds;
}

}  // namespace

Table ScalingView(const Selection& selection) {
  Table table{{{"name", Column::Type::kText}, {"seconds", Column::Type::kSeconds}}};
  const Calls calls(selection);
  if (!calls.AreTimed() || !calls.Notes().empty() || !selection.functions().empty()) {
    table.notes = {
        "Time is split from the totals of calls. Those need `stallprof run`, and only --rank, "
        "--host and --thread can filter them."};
    return table;
  }
  const ParallelFigures figures = ParallelFiguresOf(selection, calls, /*fewest_workers=*/1)
                                      .value_or(PlainFigures(selection, calls));
  const bool is_traced = !calls.lists().traces.empty();
  const double mpi = std::max(figures.mpi - figures.mpi_start, 0.0);
  const double mpi_waits =
      std::clamp(is_traced ? TracedMpiWaits(selection, calls) : figures.mpi_imbalance, 0.0, mpi);
  table.rows = {{"compute", figures.compute},
                {"communication", mpi - mpi_waits},
                {"waiting", mpi_waits + figures.openmp_wait + figures.blocked},
                {"io", figures.io},
                {"start-up", figures.mpi_start}};
  if (!is_traced && figures.has_mpi && figures.workers > 1) {
    table.notes.emplace_back(
        "Without --trace, waiting in MPI is an estimate: each rank's time in MPI beyond that of "
        "the rank with the least. Waits that move from rank to rank count as communication.");
  }
  if (figures.queued_share >= 0.1) {
    table.notes.emplace_back(
        "Ranks or threads shared cores, and their waits for one count in all of these parts.");
  }
  return table;
}

std::int64_t WorkersOf(const Selection& selection) {
  const std::optional<ParallelFigures> figures = ParallelFiguresOf(selection, Calls(selection));
  return figures ? figures->workers : std::max<std::int64_t>(selection.catalog().run.ranks, 1);
}

bool DifferInSize(const profile::Profile& one, const profile::Profile& other) {
  const absl::StatusOr<Selection> first = Selection::Make(one, {});
  const absl::StatusOr<Selection> second = Selection::Make(other, {});
  return first.ok() && second.ok() && WorkersOf(*first) != WorkersOf(*second);
}

}  // namespace stallprof::analysis
