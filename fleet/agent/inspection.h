// What /proc tells of a process. Reading it can hang along with the process, so it is an errand.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "fleet/agent/job_ids.h"
#include "os/procfs.h"

namespace stallprof::fleet {

struct Owner {
  unsigned uid = 0;
  std::string user;
  JobOfProcess job;
  std::vector<int> cpus;  // That it may run on, if it is in a scheduler's job.
};

struct InspectionRequest {
  std::vector<int> pids;  // The process and then its ancestors: the first that lives speaks for it.
  std::optional<unsigned> only_uid;  // Of another user's process, nothing more than that is read.
  bool wants_mappings = false;
  bool looks_for_counters = false;
};

struct Inspection {
  std::optional<Owner> owner;
  bool is_of_ancestor = false;
  std::vector<os::PresentMapping> code;  // The program's comes first.
  bool uses_counters = false;            // It or one of its parents has perf events or MSRs open.
};

Inspection Inspect(const InspectionRequest& request);

}  // namespace stallprof::fleet
