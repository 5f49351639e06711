// Which parallel job, if any, this launcher is a rank of.
#pragma once

#include <functional>
#include <optional>
#include <string>

namespace stallprof::collect {

struct Job {
  bool parallel = false;
  int rank = 0;
  int ranks = 0;    // 0 if unknown.
  std::string key;  // The same in all ranks of one job, and in no other job.
  std::string id;   // Likewise, but short enough for a directory's name.
};

using Environment = std::function<std::optional<std::string>(const char*)>;

// From the variables of Open MPI, PMIx, PMI (MPICH, Intel MPI) or Slurm.
Job FindJob(const Environment& environment);

}  // namespace stallprof::collect
