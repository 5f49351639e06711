// The perf events with which another process is sampled from outside.
#pragma once

#include <absl/status/statusor.h>
#include <linux/perf_event.h>

#include <cstdint>
#include <optional>
#include <vector>

#include "events/plan.h"
#include "recording/launch.h"

namespace stallprof::collect::attach {

// A group that is opened for each thread on each CPU, and that new threads and children inherit.
struct SnapshotSource {
  std::vector<perf_event_attr> members;  // The leader first.
  std::size_t trigger = 0;               // The one that writes records.
  std::optional<std::uint16_t> event;    // In the launch's list; none if it only counts.
  std::uint64_t weight_factor = 1;
  bool keeps_loads_only = false;
  // A short run needs a higher rate than a long one should pay for. An inherited event's period
  // cannot be changed, so this faster clock stands in for the first source until it is closed.
  bool is_starter = false;
};

struct SnapshotPlan {
  // The first counts CPU time, and also reports mappings, names, forks and exits.
  std::vector<SnapshotSource> sources;
  std::uint64_t user_only_period_ns = 0;  // Of the first, if it samples and leaves out the kernel.
  bool is_fast = false;                   // It may sample far more often than the default.
};

// Fails with PermissionDenied if perf events are forbidden. Otherwise it also writes into `launch`
// what is sampled and what this mode lacks, in place of any earlier plan.
absl::StatusOr<SnapshotPlan> PlanSnapshots(const events::Request& request,
                                           recording::Launch& launch);

}  // namespace stallprof::collect::attach
