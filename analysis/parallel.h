// Where the time of a run with MPI or OpenMP went, and which rank holds the others up. All of it
// comes from totals of calls and from samples, with no trace.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "analysis/calls.h"

namespace stallprof::analysis {

// The rank that spent the longest outside MPI.
struct SlowestRank {
  std::int64_t rank = 0;
  double late_seconds = 0;  // Beyond the mean of the others.
  double late_share = 0;    // Of the run.
  // Where it spent the most time beyond the others, if that explains a good part of it.
  std::optional<profile::Id> function;
  double function_seconds = 0;
  recording::CallKind activity = recording::CallKind::kNone;  // In that function; kNone computes.
  double queued_seconds = 0;  // That it waited for a core, beyond the others.

  bool is_notable() const { return late_share >= 0.05; }
};

// The OpenMP region whose threads wait the longest.
struct WaitingRegion {
  std::string function;
  std::string place;  // Its file and line, or else its function.
  double wait_seconds = 0;
  double lock_seconds = 0;  // The part at locks and critical sections.
};

// Of the workers: threads that use MPI or OpenMP, and the busy threads beside them.
struct ParallelFigures {
  std::int64_t workers = 0;
  bool has_mpi = false;
  bool has_openmp = false;
  // Seconds that add up to the workers' lives.
  double compute = 0;
  double mpi = 0;
  double openmp_wait = 0;
  double io = 0;
  double blocked = 0;
  double mpi_start = 0;      // The part of `mpi` in MPI_Init.
  double mpi_imbalance = 0;  // The part of `mpi` beyond the least that any rank has.
  double openmp_idle = 0;    // The part of `openmp_wait` between regions.
  double queued_share = 0;   // Of the time that they could run, the part without a core.
  // A worker is busy unless it is in MPI or waits for another thread.
  double load_balance = 0;  // The mean of that time over its largest.
  double efficiency = 0;    // Its mean over the length of the run, without MPI_Init.
  std::optional<SlowestRank> slowest;
  std::optional<WaitingRegion> region;

  double life() const { return compute + mpi + openmp_wait + io + blocked; }
};

// Nothing if there are too few workers, or the filters are ones that totals cannot follow.
std::optional<ParallelFigures> ParallelFiguresOf(const Selection& selection, const Calls& calls,
                                                 std::size_t fewest_workers = 2);

// For each call path, whether it leads into a timed call whose kind `counts`.
std::vector<bool> PathsInCalls(const profile::Catalog& catalog, const Calls& calls,
                               absl::FunctionRef<bool(recording::CallKind)> counts);

// Those on which a rank or a thread of a parallel run spins, in code and on data that are not the
// program's own.
std::vector<bool> PathsThatWait(const profile::Catalog& catalog, const Calls& calls,
                                bool is_parallel);

// Those inside a parallel region.
std::vector<bool> PathsInOpenMp(const profile::Catalog& catalog);

}  // namespace stallprof::analysis
