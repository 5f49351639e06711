// The perf events on each CPU: a clock that takes stack snapshots, and groups of counters. They are
// not pinned, and nothing of them enters a job.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/status/statusor.h>

#include <variant>

#include "collect/attach/rings.h"
#include "fleet/agent/code_files.h"
#include "fleet/agent/stack_namer.h"
#include "fleet/settings.h"
#include "os/files.h"

namespace stallprof::fleet {

struct KernelRecord {
  struct Sample {
    std::uint32_t thread;
    Snapshot snapshot;
  };
  // What a group counted on a CPU since its last record there.
  struct Counts {
    std::size_t group;
    std::vector<double> values;
    int previous_pid;
  };
  struct Fork {
    int parent;
  };
  struct Exec {
    std::string name;
  };
  struct Mapping {
    binary::AddressRange range;
    std::uint64_t file_offset;
    FileKey file;
  };
  struct Exit {};
  struct Loss {
    std::int64_t records;
  };

  std::uint64_t time_ns;
  int pid;
  std::variant<Sample, Counts, Fork, Exec, Mapping, Exit, Loss> what;
};

class CpuEvents {
 public:
  absl::Status Open(const Settings& settings);
  // It starts switched off. False if the CPUs do not take it.
  bool AddGroup(const std::vector<perf_event_attr>& counters);

  void SetPeriod(std::uint64_t period_ns);
  void SetGroup(std::optional<std::size_t> group);  // The one that counts.
  void Stop();

  // All that happened up to `until_ns`, in order of time.
  std::vector<KernelRecord> Take(std::uint64_t until_ns);
  void Sleep(std::chrono::nanoseconds longest, std::span<const int> others) const {
    rings_.Sleep(longest, others);
  }

  std::uint64_t period_ns() const { return period_ns_; }
  // Empty if all CPUs are sampled.
  std::string cgroup_path() const {
    return cgroup_.is_open() ? "/proc/self/fd/" + std::to_string(cgroup_.get()) : "";
  }
  std::size_t cpus() const { return rings_.all().size(); }

 private:
  struct Group {
    std::vector<os::Descriptor>
        events;  // CPU by CPU, each with its leader first and its clock last.
    std::size_t size = 0;
  };
  struct GroupOnCpu {
    std::size_t group;
    std::vector<std::uint64_t> last_values;
    int last_pid = -1;
  };

  os::Descriptor OpenOn(const collect::attach::Rings::Ring& ring, const perf_event_attr& event,
                        int leader) const;
  void Decode(const perf_event_header& header, events::Words body);
  void DecodeSample(const perf_event_header& header, events::Words body);

  collect::attach::Rings rings_;
  os::Descriptor cgroup_;
  perf_event_attr sampling_{};
  perf_event_attr reading_{};
  std::uint64_t period_ns_ = 0;
  std::vector<os::Descriptor> clocks_;
  std::vector<Group> groups_;
  std::optional<std::size_t> counting_;
  absl::flat_hash_map<std::uint64_t, GroupOnCpu> groups_by_id_;
  std::vector<KernelRecord> records_;
};

}  // namespace stallprof::fleet
