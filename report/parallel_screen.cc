#include "report/parallel_screen.h"

#include <fmt/format.h>

#include "report/units.h"

namespace stallprof::report {
namespace {

using recording::CallKind;

constexpr std::size_t kLongestFunction = 80;
constexpr double kNotableLoss = 0.1;
constexpr double kMostFromCores = 0.15;  // Busy neighbours can slow a core this much.

std::string Percent(double share) { return fmt::format("{:.0f}%", 100 * share); }

Remedy ForSlowest(const profile::Catalog& catalog, const analysis::SlowestRank& slowest) {
  const std::string late = fmt::format("it spends {} longer outside MPI than the others do",
                                       FormatSeconds(slowest.late_seconds));
  const char* view = catalog.run.traced ? "waits" : "mpi";
  if (slowest.queued_seconds > slowest.function_seconds) {
    return {fmt::format("Rank {} is late because it shares its core: {}.", slowest.rank, late),
            view};
  }
  if (!slowest.function) {
    return {
        fmt::format("Rank {0} is late: {1}, in no one function. Compare --rank {0} with another.",
                    slowest.rank, late),
        "functions"};
  }
  const bool is_io = slowest.activity == CallKind::kIo;
  const bool sleeps = slowest.activity == CallKind::kSleep;
  return {
      fmt::format("Rank {} is late because of {}{}: {}, and {} longer there. {}", slowest.rank,
                  is_io    ? "I/O in "
                  : sleeps ? "sleeps in "
                           : "",
                  Shorten(Printable(catalog.functions[*slowest.function].name), kLongestFunction),
                  late, FormatSeconds(slowest.function_seconds),
                  is_io    ? "Spread that I/O over the ranks, or do less of it."
                  : sleeps ? "The others wait while it sleeps."
                  : slowest.late_share < kMostFromCores
                      ? "Share that work more evenly, unless its core is just slower."
                      : "Share that work more evenly."),
      is_io ? "io" : view};
}

Remedy ForOpenMp(const analysis::ParallelFigures& figures) {
  const auto share = [&figures](double seconds) { return Percent(seconds / figures.life()); };
  const std::optional<analysis::WaitingRegion>& region = figures.region;
  if (!region || figures.openmp_idle > figures.openmp_wait / 2) {
    return {fmt::format("OpenMP threads are idle {} of the time, while the code between regions "
                        "runs serially. Make more of it parallel, or use fewer threads.",
                        share(figures.openmp_idle)),
            "openmp"};
  }
  const bool is_locks = region->lock_seconds > region->wait_seconds / 2;
  return {fmt::format(
              "OpenMP threads wait {} of the time, and {} in the region at {}. {}",
              share(figures.openmp_wait), share(region->wait_seconds),
              Shorten(Printable(region->place), kLongestFunction),
              is_locks ? "Hold its locks and critical sections for less time, or use a reduction."
                       : "Share its work more evenly, as with schedule(dynamic)."),
          "openmp"};
}

}  // namespace

std::vector<std::string> ParallelLines(const analysis::ParallelFigures& figures) {
  const double life = figures.life();
  std::vector<std::string> time = {Percent(figures.compute / life) + " computing"};
  if (figures.has_mpi) time.push_back(Percent(figures.mpi / life) + " MPI");
  if (figures.mpi_start > life / 20) {
    time.back() += fmt::format(" ({} starting it)", Percent(figures.mpi_start / life));
  }
  if (figures.has_openmp) time.push_back(Percent(figures.openmp_wait / life) + " OpenMP wait");
  time.push_back(Percent(figures.io / life) + " I/O");
  if (figures.blocked > life / 200) time.push_back(Percent(figures.blocked / life) + " blocked");
  return {
      fmt::format("time       {}", fmt::join(time, ", ")),
      fmt::format("parallel   load balance {}, parallel efficiency {}{}",
                  Percent(figures.load_balance), Percent(figures.efficiency),
                  figures.slowest ? fmt::format(", slowest rank {}", figures.slowest->rank) : "")};
}

std::optional<Remedy> ParallelRemedy(const profile::Catalog& catalog,
                                     const analysis::ParallelFigures& figures) {
  if (figures.slowest && figures.slowest->is_notable())
    return ForSlowest(catalog, *figures.slowest);
  const double mpi = (figures.mpi - figures.mpi_start) / figures.life();
  const double openmp_wait = figures.openmp_wait / figures.life();
  if (std::max(mpi, openmp_wait) < kNotableLoss) return std::nullopt;
  if (openmp_wait > mpi) return ForOpenMp(figures);
  return Remedy{
      fmt::format("MPI takes {} of the time, though no one rank is late overall. {}", Percent(mpi),
                  catalog.run.traced ? "The trace tells waiting from moving data."
                                     : "Run with --trace to tell waiting from moving data."),
      catalog.run.traced ? "waits" : "mpi"};
}

}  // namespace stallprof::report
