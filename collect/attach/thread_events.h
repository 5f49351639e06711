// The open events of the sampled threads. They exist only as descriptors on this side, so however
// this process ends, the kernel takes them off the threads.
#pragma once

#include <sys/types.h>

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "collect/attach/rings.h"
#include "collect/attach/snapshot_plan.h"
#include "collect/perf_data/event_list.h"

namespace stallprof::collect::attach {

class ThreadEvents {
 public:
  // Raises this process's limit on descriptors as far as it may. `list` gets one event for each
  // of the plan's sources, in their order.
  ThreadEvents(const SnapshotPlan& plan, const Rings& rings, perf_data::EventList& list);
  ~ThreadEvents() { Close(); }
  ThreadEvents(const ThreadEvents&) = delete;
  ThreadEvents& operator=(const ThreadEvents&) = delete;

  enum class Start { kNow, kAtExec };

  // Also covers the threads and processes that `tid` starts later. Returns 0 or an errno value.
  int Open(int tid, Start start);

  // The CPU time since Open of a thread that has exited, once. Later threads have records for that.
  std::optional<std::uint64_t> TakeCpuNs(int tid);

  // Whether there are descriptors to spare for a starter on so many threads.
  bool CanAffordStarters(std::size_t threads) const;
  // Later threads get none either.
  void CloseStarters();

  // As far as the events can tell.
  std::uint64_t LostRecords() const;
  void Close();

 private:
  int OpenSource(std::size_t source, int tid, const Rings::Ring& ring, Start start);
  int OpenOwnClock(int tid);
  void HandToKeeper();

  const SnapshotPlan& plan_;
  const Rings& rings_;
  perf_data::EventList& list_;
  std::size_t most_descriptors_;
  std::vector<int> descriptors_;
  std::map<int, int> own_clocks_;  // By thread.
  bool opens_starters_ = true;
  std::vector<int> starters_;
  std::uint64_t closed_losses_ = 0;
  // Threads times CPUs can be more descriptors than one process may have, so idle children hold
  // the rest. They end when this pipe closes.
  std::vector<pid_t> keepers_;
  std::array<int, 2> lifeline_{-1, -1};
};

}  // namespace stallprof::collect::attach
