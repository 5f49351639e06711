#include "analysis/diff/compared_views.h"

#include <algorithm>

#include "analysis/diff/scaling.h"

namespace stallprof::analysis {

const ComparedView& ComparedViewNamed(std::string_view view) {
  using enum Noise;
  using enum ComparedView::Rows;
  static const std::vector<ComparedView> views = {
      {"summary", "{name}", {"value"}, kTimed, "times and sizes", kFigures},
      {"functions", "{name}", {"weight"}, kSampled, "each function's own cost"},
      {"lines", "{name}", {"weight"}, kSampled, "each line's own cost", kPlaces},
      {"loops", "{name}", {"weight"}, kSampled, "each loop's own cost", kPlaces},
      {"accesses", "{name}: {kind}", {"self"}, kSampled, "each access's cost", kPlaces},
      {"tree", "{name}", {"total"}, kSampled, "each call's cost with its callees"},
      {"callers", "{name}", {"total"}, kSampled, "each function's cost by its callers"},
      {"data", "{name}", {"weight"}, kSampled, "each structure's cost"},
      {"fields", "{name} in {data}", {"weight"}, kSampled, "each field's cost"},
      {"heap", "{name}", {"peak_bytes"}, kEstimated, "each site's peak"},
      {"growth", "{name}", {"live_bytes"}, kEstimated, "the most live bytes", kLevels},
      {"sharing", "{name}", {"share"}, kSampled, "the cost of contended lines"},
      {"placement", "{name}", {"faults"}, kTimed, "page faults"},
      {"threads", "rank {rank}: {name}", {"user_seconds", "kernel_seconds"}, kTimed, "CPU time"},
      {"mpi", "{call} < {site}", {"seconds"}, kTimed, "time in calls"},
      {"messages", "{call} up to {up_to_bytes} bytes", {"count"}, kExact, "messages"},
      {"matrix", "{from_rank} to {to_rank}", {"bytes", "one_sided_bytes"}, kExact, "bytes sent"},
      {"classes", "{kind}, {class}", {"seconds"}, kTimed, "time in calls"},
      {"io", "{path}", {"seconds"}, kTimed, "time in calls"},
      {"io-sites", "{path}: {call} < {site}", {"seconds"}, kTimed, "time in calls"},
      {"blocked", "{call} < {site}", {"seconds"}, kTimed, "time in calls"},
      {"metrics", "{name}", {"value"}, kTimed, "each metric", kFigures},
      {"regions", "{name}", {"inclusive_seconds"}, kTimed, "inclusive time"},
      {"advice",
       "{finding}: {where}",
       {"saving_seconds"},
       kTimed,
       "what each fix could save",
       kFigures},
      {"areas", "{name}", {"weight"}, kSampled, "each area's cost with its callees"},
      {"calls", "{name}", {"count"}, kExact, "calls"},
      {"timeline", "{name}", {"value"}, kTimed, "the highest reading", kLevels},
      {"openmp", "{name}", {"seconds"}, kTimed, "each region's time", kPlaces},
      {"openmp-threads", "rank {rank}: thread {number}", {"wait_seconds"}, kTimed, "waiting time"},
      {"samples", "{name}", {"weight"}, kSampled, "samples by function"},
      {"cache", "{level}: {data} in {function}", {"misses"}, kExact, "misses"},
      {"cache-functions", "{level}: {function}", {"misses"}, kExact, "misses"},
      {"cache-data", "{level}: {data}", {"misses"}, kExact, "misses"},
      {"what-if", "{what_if}: {name}", {"predicted"}, kExact, "each prediction", kFigures},
      {"probes", "{rule}", {"count"}, kExact, "firings"},
      {"trace", "{call}", {"seconds"}, kTimed, "time in calls"},
      {"waits", "{pattern}: {call} < {site}", {"seconds"}, kTimed, "waiting time"},
      {"topology", "{coordinates} of {grid}", {"wait_seconds"}, kTimed, "waiting time"},
      {kScalingView, "{name}", {"seconds"}, kTimed, "the time of all threads"},
  };
  return *std::ranges::find(views, view, &ComparedView::view);
}

}  // namespace stallprof::analysis
