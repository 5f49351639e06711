#include "collect/job.h"

#include <absl/strings/numbers.h>
#include <fmt/format.h>
#include <unistd.h>
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <random>

#include "os/procfs.h"
#include "recording/launch.h"

namespace stallprof::collect {
namespace {

std::optional<int> FirstNumber(const Environment& environment,
                               std::initializer_list<const char*> names) {
  for (const char* name : names) {
    int number = 0;
    if (absl::SimpleAtoi(environment(name).value_or(""), &number) && number >= 0) return number;
  }
  return std::nullopt;
}

// Hydra, the mpiexec of MPICH and Intel MPI, names the job only under the second. But its proxy on
// each node, an ancestor of the ranks, is told where mpiexec listens. Empty if neither is found.
std::string HydraKey(const Environment& environment) {
  if (const auto name = environment("I_MPI_HYDRA_UUID")) return "hydra " + *name;
  const os::Procfs procfs;
  int pid = getppid();
  for (int generation = 0; generation < 8 && pid > 1; ++generation) {
    const std::vector<std::string> words = procfs.Command(pid);
    const auto option = std::ranges::find(words, "--control-port");
    if (words.end() - option >= 2) return "hydra " + option[1];
    pid = static_cast<int>(procfs.StatusField(pid, "PPid").value_or(0));
  }
  return "";
}

std::string ShortId(const std::string& key) {
  return fmt::format("{:06}", XXH3_64bits(key.data(), key.size()) % 1'000'000);
}

}  // namespace

Job FindJob(const Environment& environment) {
  // Hydra's ranks inherit the PMIx variables of a launcher around it, such as srun.
  const bool is_hydra = environment("MPI_LOCALRANKID") && !environment("OMPI_COMM_WORLD_RANK");
  const std::optional<int> mpi_rank =
      is_hydra ? FirstNumber(environment, {"PMI_RANK", "PMI_ID", "PMIX_RANK"})
               : FirstNumber(environment, {"OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK"});
  // A batch script has SLURM_PROCID too, and the shell of salloc has a step with a reserved number.
  const std::optional<int> step = FirstNumber(environment, {"SLURM_STEP_ID", "SLURM_STEPID"});
  const int slurm_rank = step ? FirstNumber(environment, {"SLURM_PROCID"}).value_or(-1) : -1;
  const int slurm_ranks =
      FirstNumber(environment, {"SLURM_STEP_NUM_TASKS", "SLURM_NTASKS"}).value_or(0);
  if (!mpi_rank && (slurm_rank < 0 || slurm_ranks == 1)) {
    return {.key = fmt::format("process {} {} {}", recording::HostName(), getpid(),
                               std::random_device()()),
            .id = std::to_string(getpid())};
  }

  Job job{.parallel = true, .rank = mpi_rank.value_or(slurm_rank)};
  job.ranks = FirstNumber(environment, {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "PMIX_SIZE"})
                  .value_or(slurm_rank == job.rank ? slurm_ranks : 0);
  if (is_hydra) job.key = HydraKey(environment);
  for (const char* name : {"PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid", "PMI_KVSNAME", "PMI_JOBID",
                           "PALS_APID", "FLUX_JOB_ID"}) {
    if (const std::optional<std::string> value = environment(name); value && job.key.empty()) {
      job.key = fmt::format("{} {}", name, *value);
    }
  }
  if (job.key.empty() && step) {
    job.id = fmt::format("{}.{}", FirstNumber(environment, {"SLURM_JOB_ID"}).value_or(0), *step);
    job.key = "slurm " + job.id;
  }
  // Then only the rule that a rank is recorded once keeps two jobs apart.
  if (job.key.empty()) job.key = fmt::format("unnamed job of {} ranks", job.ranks);
  if (job.id.empty()) job.id = ShortId(job.key);
  return job;
}

}  // namespace stallprof::collect
