// Tells which job a process belongs to.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace stallprof::fleet {

struct JobOfProcess {
  std::string id;  // A scheduler's; or else the cgroup's path, which begins with /; or empty.
  std::int64_t cores = 0;  // On this node. These two are 0 unless the scheduler tells.
  std::int64_t nodes = 0;

  bool is_scheduled() const { return !id.empty() && !id.starts_with('/'); }
};

// From the texts of /proc/PID/cgroup and /proc/PID/environ. A scheduler's cgroup counts before its
// variables, which the user can set.
JobOfProcess FindJob(std::string_view cgroups, std::string_view environment);

}  // namespace stallprof::fleet
