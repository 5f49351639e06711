// What a launcher records about itself, and the names of the files in a run's directory.
//
//   job               the key of the job that owns the directory
//   rankN.launch      one for each launcher: a Launch, and an Outcome when its program has ended
//   rankN.S.rec       one for each program image under that launcher, by serial
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "recording/exact_counts.h"
#include "recording/file.h"

namespace stallprof::recording {

constexpr const char* kJobFile = "job";
constexpr const char* kLaunchExtension = ".launch";
constexpr const char* kProcessExtension = ".rec";

std::filesystem::path LaunchPath(const std::filesystem::path& directory, int rank);
std::filesystem::path ProcessPath(const std::filesystem::path& launch_path, std::uint32_t serial);

struct SampledEvent {
  std::string name;
  std::string source;        // "timer", "software", "hardware" or "simulated".
  bool counts_time = false;  // Weights are nanoseconds rather than events.
  bool sees_kernel = false;
  std::uint64_t period = 0;  // At the start; 0 if it was sampled at a frequency.
  // A perf_mem_data_src that holds for all its samples, for an event whose own says too little.
  std::uint64_t data_source = 0;
  std::string description;  // Of a simulated one: its machine or its rule.
  bool is_partial = false;  // It was counted in a part of the run only.
};

// Events that were counted together, in the order of a CountsRecord's values.
struct CounterGroup {
  std::vector<std::string> counters;
  std::vector<std::string> sources;  // "hardware" or "software", for each.
};

struct Metric {
  std::string name;
  std::string formula;
  std::string unit;
  std::string reason;  // Why its events were not counted, if they were not.
};

struct Launch {
  std::vector<std::string> command;
  std::string host;
  std::string architecture;
  int rank = 0;
  int ranks = 0;  // 0 outside a parallel job, or if its size is unknown.
  bool parallel = false;
  int launcher_pid = 0;
  std::uint64_t launcher_start_ticks = 0;  // With the pid, tells whether it is still running.
  std::uint64_t start_ns = 0;
  std::uint64_t start_unix_ns = 0;  // The same instant, to compare hosts by.
  std::uint64_t l2_bytes = 0;       // 0 if unknown.
  std::uint64_t page_bytes = 0;
  bool heap_tracked = true;
  double budget = 0;                    // Of overhead, as a share of CPU time; 0 if there was none.
  std::uint64_t trace_limit_bytes = 0;  // 0 without a trace.
  std::string mpi;                      // The ABI whose add-on was preloaded, if any.
  bool imported = false;      // From a perf.data file, which has no clocks of threads and no heap.
  bool from_outside = false;  // By stack snapshots, with no sampler in the program.
  std::string cpu;            // These three are an events::Cpu.
  int sve_bits = 0;
  int threads_per_core = 1;
  std::string landing;  // The value of STALLPROF_LANDING, if it was set.
  std::vector<SampledEvent> events;
  std::vector<CounterGroup> groups;
  std::vector<Metric> metrics;       // None if nothing could be counted.
  std::string why_uncounted;         // Then this says why, as a clause.
  std::vector<std::string> notes;    // Also printed before the program starts.
  std::vector<std::string> remarks;  // For reports alone.

  bool IsSimulated() const { return !events.empty() && events[0].source == kSimulated; }
};

struct CallCount {
  std::string function;
  std::string file;
  std::uint64_t count = 0;
  bool is_throttled = false;  // The counting stopped early.
  std::string source;         // "uprobe" or "breakpoint".
};

struct Outcome {
  std::uint64_t end_ns = 0;
  int exit_code = 0;
  int signal = 0;                    // The signal that ended the program, or 0.
  std::uint64_t program_cpu_ns = 0;  // With the descendants that it waited for.
  std::uint64_t launcher_cpu_ns = 0;
  std::uint64_t unwritten_samples = 0;
  bool processes_remain = false;
  std::vector<std::string> notes;
  std::vector<CallCount> call_counts;
  std::uint64_t counting_ns = 0;  // What those cost the program, as an estimate.
};

absl::Status Append(FileWriter& file, const Launch& launch);
absl::Status Append(FileWriter& file, const Outcome& outcome);

struct LaunchFile {
  std::optional<Launch> launch;
  std::optional<Outcome> outcome;  // The last one written.
  FileEnd end = FileEnd::kWhole;
};

absl::StatusOr<LaunchFile> ReadLaunchFile(const std::filesystem::path& path);

// When a live process started, in the kernel's clock ticks (0 if that is hidden); nothing if it
// has ended.
std::optional<std::uint64_t> ProcessStartTicks(int pid);

std::string HostName();

}  // namespace stallprof::recording
