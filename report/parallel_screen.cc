#include "report/parallel_screen.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "report/units.h"

namespace stallprof::report {
namespace {

std::string Percent(double share) { return fmt::format("{:.0f}%", 100 * share); }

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

}  // namespace stallprof::report
