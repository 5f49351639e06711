// Follows processes and threads through fork, exec and exit, and gives each sample to its image.
#pragma once

#include <absl/container/node_hash_map.h>
#include <absl/functional/function_ref.h>
#include <absl/status/status.h>

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "collect/perf_data/image.h"
#include "collect/perf_data/output.h"

namespace stallprof::collect::perf_data {

struct TaskId {
  std::uint32_t pid;
  std::uint32_t tid;
};

// Calls come in order of time. After a failure, which `status` keeps, no more may come.
class Tasks {
 public:
  // For processes that are running now. Their clocks are read, so threads with no samples are
  // listed too.
  struct Live {
    std::uint64_t user_only_period_ns = 0;  // Of time samples, if they leave out the kernel.
  };

  Tasks(Output& output, MappedFiles& files, std::optional<Live> live = std::nullopt)
      : output_(output), files_(files), live_(live) {}

  // Never moves the time back. What happened before the first call counts as happening then.
  void AdvanceTo(std::uint64_t time_ns);

  // A process that was there before perf has its own mappings listed, and `inherits` none.
  void Fork(TaskId parent, TaskId child, bool inherits);
  void Exec(TaskId task, std::string_view name);
  void Rename(TaskId task, std::string_view name);
  void Exit(TaskId task);
  void Map(std::uint32_t pid, const Mapping& mapping);

  const AddressSpace& SpaceOf(std::uint32_t pid) { return *ProcessOf(pid).space; }
  // `is_cpu_time` says that the weight counts towards the thread's clocks.
  void AddSample(TaskId task, const ImportedSample& sample, const CallPath& path, bool is_cpu_time);

  // A thread that was running already when sampling began.
  void AddPresent(TaskId task, std::string_view name, const recording::CpuClocks& clocks);
  // A part of the CPU time of a thread that has exited.
  void AddCount(TaskId task, std::uint64_t cpu_ns);
  // Calls `read` for each living thread, which updates its clocks and says whether it still lives.
  void ReadClocks(std::uint64_t now_ns,
                  absl::FunctionRef<bool(TaskId, recording::CpuClocks&)> read);
  // One thread of each process that has any left.
  std::vector<TaskId> Living() const;
  // Writes out all that is known so far.
  void Save();

  void EndAll();

  struct CpuTally {
    std::uint64_t all_ns = 0;
    std::uint64_t unsampled_ns = 0;  // Of threads with no sample at all.
  };
  const CpuTally& ended_threads() const { return ended_threads_; }

  const absl::Status& status() const { return status_; }
  std::uint64_t first_ns() const { return first_ns_; }
  std::uint64_t now_ns() const { return now_ns_; }
  const std::string& first_exec() const { return first_exec_; }

 private:
  struct Process {
    std::uint32_t parent_pid = 0;
    std::uint64_t start_ns = 0;
    std::shared_ptr<AddressSpace> space;  // Shared since a fork, until one of them maps.
    std::map<std::uint32_t, Thread> threads;
    std::size_t live_threads = 0;
    bool is_replaced = false;      // By an exec.
    std::unique_ptr<Image> image;  // From its first sample on.
  };

  Process& ProcessOf(std::uint32_t pid);
  Thread& ThreadOf(TaskId task);
  // Null after a failure.
  Image* ImageOf(std::uint32_t pid, Process& process);
  void SettleClocks(Thread& thread) const;
  void EndThread(std::uint32_t pid, Process& process, std::uint32_t tid);
  void EndProcess(std::uint32_t pid);
  void ForgetExitsBefore(std::uint64_t time_ns);
  void Flush(Image& image);

  Output& output_;
  MappedFiles& files_;
  std::optional<Live> live_;
  absl::node_hash_map<std::uint32_t, Process> processes_;
  // A thread is still sampled in the kernel after its exit record, so it is kept for a while.
  std::deque<TaskId> exited_;
  std::uint64_t first_ns_ = 0;
  std::uint64_t now_ns_ = 0;
  std::string first_exec_;
  std::size_t threads_ = 0;
  std::size_t mappings_ = 0;
  std::size_t unwritten_bytes_ = 0;  // At most: all that was added since every image was flushed.
  CpuTally ended_threads_;
  absl::Status status_;
};

}  // namespace stallprof::collect::perf_data
