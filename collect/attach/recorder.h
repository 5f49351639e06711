// Records processes from outside: the kernel takes stack snapshots, and they are unwound here as
// they come. Nothing is loaded into the processes, and they get no signal.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/status/status.h>

#include <cstdint>
#include <filesystem>
#include <limits>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "collect/attach/live_files.h"
#include "collect/attach/thread_events.h"
#include "collect/perf_data/interpreter.h"
#include "collect/perf_data/time_order.h"
#include "os/procfs.h"

namespace stallprof::collect::attach {

class Recorder {
 public:
  static constexpr std::uint64_t kNever = std::numeric_limits<std::uint64_t>::max();

  // The caller writes the launch's own file.
  Recorder(const SnapshotPlan& plan, const std::filesystem::path& launch_path);

  // One of these two comes first. Attaching returns the number of threads.
  absl::StatusOr<std::size_t> AttachTo(int pid);
  // Covers each child that `parent` makes from now on, from its exec.
  absl::Status AwaitProgramsOf(int parent);

  // Until there is work, one of `descriptors` can be read, or it is `latest_ns`.
  void Sleep(std::span<const int> descriptors, std::uint64_t latest_ns = kNever) const;
  // Takes in what has happened, and saves it if a second has passed since the last time.
  void Work();
  // Likewise, but saves at once.
  void Save();
  // Takes the events off the processes, and ends their recordings. Returns the time of the end.
  std::uint64_t Stop();

  // Samples of that span are left out, in place of any earlier span.
  void Pause(std::uint64_t from_ns, std::uint64_t until_ns) { paused_ = {from_ns, until_ns}; }

  // Whether any of its threads is still sampled.
  bool Follows(int pid) const;
  bool ProcessesRemain() const { return !tasks_.Living().empty(); }
  bool HasFailed() const { return !tasks_.status().ok() || !status_.ok(); }
  // What the recording lacks so far.
  std::vector<std::string> Notes() const;

 private:
  absl::Status Begin();
  bool StartIsOver() const;
  void EndStart();
  // Returns 0 or an errno value.
  int AttachThread(int pid, int tid);
  // False if they cannot be read.
  bool ReadMappings(perf_data::TaskId task);
  void RecoverFromLoss();

  void Take(const perf_event_header& header, events::Words body);
  void TakeSample(const perf_event_header& header, events::Words body);
  bool IsWanted(std::size_t source, const perf_event_header& header,
                const events::PerfSample& sample) const;
  bool IsRepeat(const perf_data::Record& record);
  void Interpret(const perf_data::Record& record, std::uint64_t time_ns);
  void EmptyRings();
  void InterpretSettled();
  void CatchUp();
  void ReadClocks();
  void SaveLosses(std::uint64_t lost);

  const SnapshotPlan& plan_;
  os::Procfs procfs_;
  perf_data::Description description_;
  LiveFiles files_;
  perf_data::Output output_;
  perf_data::Tasks tasks_;
  perf_data::Interpreter interpreter_{description_, files_, tasks_};
  perf_data::TimeOrder order_;
  Rings rings_;
  ThreadEvents events_{plan_, rings_, description_.events};
  // A thread that starts during the attach may inherit events and get its own as well. Then only
  // one of each kind counts: by thread, CPU and kind, this has its ID.
  bool may_repeat_ = false;
  using Origin = std::pair<std::uint32_t, const perf_data::Event*>;
  absl::flat_hash_map<std::uint32_t, absl::flat_hash_map<Origin, std::uint64_t>> chosen_ids_;
  binary::AddressRange paused_{};
  std::uint64_t start_ends_ns_ = 0;  // Until then, time is sampled by the plan's starter.
  std::uint64_t starter_samples_ = 0;
  std::uint64_t exits_ = 0;
  std::uint64_t next_save_ns_ = 0;
  std::uint64_t saved_losses_ = 0;
  std::uint64_t saved_throttles_ = 0;
  std::size_t unsampled_threads_ = 0;
  int unsampled_error_ = 0;
  absl::Status status_;
  absl::Status copy_status_;
};

// Of this process so far.
std::uint64_t OwnCpuNs();

}  // namespace stallprof::collect::attach
