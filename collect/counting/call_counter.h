// Counts the calls of some functions from the launcher, and stops counting those that cost too
// much.
#pragma once

#include <absl/status/statusor.h>

#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "collect/counting/traps.h"
#include "recording/launch.h"

namespace stallprof::collect {

class CallCounter {
 public:
  // For the next program that this process starts. `budget` is a share of its time.
  static absl::StatusOr<std::unique_ptr<CallCounter>> Prepare(const std::vector<std::string>& names,
                                                              const std::filesystem::path& program,
                                                              double budget);
  ~CallCounter();

  // The child must then stop at its exec, for this process to trace.
  bool needs_stop() const { return descriptors_.empty(); }

  // With all signals blocked. Returns the descriptors that it needs kept.
  std::vector<int> Start(pid_t child);
  void Finish(recording::Outcome& outcome);

 private:
  CallCounter(std::vector<FunctionEntry> entries, double budget)
      : entries_(std::move(entries)),
        budget_(budget),
        counts_(entries_.size()),
        is_throttled_(entries_.size()) {}

  void Read();
  void Watch();

  const std::vector<FunctionEntry> entries_;
  const double budget_;
  Uprobes uprobes_;
  const char* source_ = "uprobe";
  double hit_seconds_ = 0;
  std::vector<int> descriptors_;  // By entry, like the next two; -1 once it is closed.
  std::vector<std::uint64_t> counts_;
  std::vector<bool> is_throttled_;
  std::thread watcher_;
  std::mutex mutex_;
  std::condition_variable ended_;
  bool has_ended_ = false;
};

}  // namespace stallprof::collect
