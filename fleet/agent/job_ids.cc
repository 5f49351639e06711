#include "fleet/agent/job_ids.h"

#include <absl/strings/match.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <vector>

#include "fleet/tables.h"

namespace stallprof::fleet {
namespace {

constexpr std::size_t kLongestJobId = 200;

std::string VariableIn(std::string_view environment,
                       std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    for (std::size_t at = 0; at < environment.size();) {
      const std::size_t end = std::min(environment.find('\0', at), environment.size());
      const std::string_view entry = environment.substr(at, end - at);
      if (entry.size() > name.size() + 1 && entry.starts_with(name) && entry[name.size()] == '=') {
        return std::string(entry.substr(name.size() + 1, kLongestJobId));
      }
      at = end + 1;
    }
  }
  return {};
}

// Slurm's are …/slurm/uid_U/job_J/… and …/slurmstepd.scope/job_J/…; PBS's are
// …/pbs_jobs.service/jobid/J, and in older releases …/pbspro/J or …/torque/J.
std::string ScheduledJobIn(const std::string& path) {
  if (path.starts_with("/user.slice/")) return {};  // Users can make cgroups of any name there.
  const std::vector<std::string> parts = absl::StrSplit(path, '/');
  for (std::size_t i = 1; i < parts.size(); ++i) {
    const std::string& above = parts[i - 1];
    if (parts[i].starts_with("job_") &&
        (above.starts_with("uid_") || absl::StrContains(above, "slurm"))) {
      return parts[i].substr(4);
    }
    const bool is_under_pbs = above == "jobid" && i > 1 && parts[i - 2].starts_with("pbs");
    if (is_under_pbs || above == "pbspro" || above == "torque") return parts[i];
  }
  return {};
}

}  // namespace

JobOfProcess FindJob(std::string_view cgroups, std::string_view environment) {
  JobOfProcess job;
  std::string cgroup;
  const std::vector<std::string> lines = absl::StrSplit(std::string(cgroups), '\n');
  for (const std::string& line : lines) {
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() < 3) continue;
    if (job.id.empty()) job.id = ScheduledJobIn(fields[2]);
    if ((fields[1].empty() || fields[1] == "name=systemd") && fields[2] != "/") cgroup = fields[2];
  }
  if (job.id.empty())
    job.id = VariableIn(environment, {"SLURM_JOB_ID", "SLURM_JOBID", "PBS_JOBID"});
  if (job.id.empty()) return {cgroup.substr(0, kLongestJobId)};
  const auto number = [environment](std::initializer_list<std::string_view> names) {
    return std::clamp<std::int64_t>(NumberOf(VariableIn(environment, names)), 0, 1'000'000);
  };
  job.cores = number({"SLURM_CPUS_ON_NODE", "PBS_NUM_PPN"});
  job.nodes = number({"SLURM_JOB_NUM_NODES", "PBS_NUM_NODES"});
  return job;
}

}  // namespace stallprof::fleet
