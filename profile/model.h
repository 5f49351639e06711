// What a profile holds. docs/profile.md gives the same as a schema; an id is an index into its
// list.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "events/data_source.h"
#include "profile/loop_rows.h"
#include "profile/table_schema.h"
#include "profile/usage_rows.h"
#include "recording/exact_counts.h"

namespace stallprof::profile {

struct Run {
  std::vector<std::string> command;
  std::int64_t start_unix_ns = 0;  // All other times count from here.
  std::int64_t wall_ns = 0;
  std::int64_t ranks = 0;  // Those that were recorded; 0 outside a parallel job.
  std::int64_t lost_samples = 0;
  std::int64_t profiler_ns = 0;  // CPU time of the handler, heap tracking and the launcher.
  bool live = false;             // It had not ended when the profile was built.
  std::string recordings;        // A digest of the names and sizes of the files it was built from.
  bool imported = false;         // From perf.data.
  std::string cpu;               // These three are an events::Cpu.
  std::int64_t sve_bits = 0;
  std::int64_t threads_per_core = 1;
  std::string why_uncounted;      // A clause, if no hardware counter worked.
  std::int64_t launcher_ns = 0;   // The part of `profiler_ns` that was not in the program.
  std::int64_t estimated_ns = 0;  // What the profiler cost beyond `profiler_ns`.
  double budget = 0;              // Of overhead; 0 if there was none.
  bool traced = false;
};

struct Event {
  std::string name;
  std::string source;
  bool counts_time = false;  // Weights are nanoseconds.
  bool sees_kernel = false;
  std::int64_t period = 0;
  std::string description;
  bool is_partial = false;

  bool IsSimulated() const { return source == recording::kSimulated; }
};

struct Process {
  std::string host;
  std::optional<std::int64_t> rank;
  std::int64_t pid = 0;
  std::int64_t exec_number = 0;
  std::string program;
};

struct Thread {
  Id process = 0;
  std::int64_t tid = 0;
  std::string name;
  std::int64_t start_ns = 0;
  std::int64_t end_ns = 0;
  std::int64_t user_ns = 0;
  std::int64_t kernel_ns = 0;
  std::int64_t paused_ns = 0;
  std::int64_t paused_cpu_ns = 0;         // Known only where there were counters.
  std::optional<std::int64_t> queued_ns;  // Ready to run, but without a core; a lower bound.
};

struct Module {
  std::string name;
  std::string path;
  std::string build_id;
};

struct Function {
  std::string name;
  Id module = kNoId;
  Id file = kNoId;
  std::int64_t line = 0;
};

// An instruction as one function sees it. Inlined code has a location for each level.
struct Location {
  Id function = 0;
  Id file = kNoId;
  std::int64_t line = 0;
  std::int64_t address = 0;
  bool inlined = false;
  Id loop = kNoId;  // The innermost around the instruction. Only its innermost location has it.
};

struct Path {
  Id parent = kNoId;  // Always less than the path's own id.
  Id location = 0;
};

struct Bucket {
  std::string name;
  std::string kind;  // heap, static, stack, mapping, none or unknown.
  std::string site;
  Id file = kNoId;
  std::int64_t line = 0;
  std::optional<std::int64_t> bytes;
  std::optional<std::int64_t> blocks;
  bool size_is_estimated = false;
  bool uncertain = false;  // It stands for several sites whose blocks lie mixed.
  std::string variable;    // That holds it or points to it, if DWARF tells.
};

// A member of the structs in a bucket; or without types, an offset in its elements.
struct Field {
  Id bucket = 0;
  std::string name;
  std::string type;  // Of the element; empty without types.
  std::int64_t offset = 0;
  std::int64_t bytes = 0;
  std::int64_t element_bytes = 0;
};

// The counters of a group are neighbours in their list, and were counted together.
struct Counter {
  std::int64_t group = 0;
  std::string name;
  std::string source;
  std::int64_t run = 0;  // In a profile that joins the events of several.
};

constexpr std::size_t kMaxGroupCounters = 16;

// What a counter counted in a thread, or in one of its regions with those inside it.
struct Count {
  Id thread = 0;
  Id region = kNoId;
  Id counter = 0;
  std::int64_t value = 0;
  std::int64_t enabled_ns = 0;  // The CPU time that it covers.
  std::int64_t running_ns = 0;  // The part of that in which it had a hardware counter.
};

struct Metric {
  std::string name;
  std::string formula;
  std::string unit;
  std::string reason;
};

struct Region {
  Id parent = kNoId;  // Always less than the region's own id.
  std::string name;
};

// With the regions inside it.
struct RegionTime {
  Id thread = 0;
  Id region = 0;
  std::int64_t count = 0;
  std::int64_t wall_ns = 0;
  std::int64_t cpu_ns = 0;
};

// Of all processes under one launcher.
struct CallCount {
  std::int64_t rank = 0;
  std::string function;
  std::string module;
  std::int64_t count = 0;
  bool is_throttled = false;
  std::string source;
};

struct MergedRun {
  std::string name;
  std::string command;
  std::int64_t start_unix_ns = 0;
  std::int64_t wall_ns = 0;
};

struct Catalog {
  Run run;
  std::vector<MergedRun> merged_runs;  // Empty for a single run.
  std::vector<Event> events;
  std::vector<Process> processes;
  std::vector<Thread> threads;
  std::vector<Module> modules;
  std::vector<std::string> files;
  std::vector<Function> functions;
  std::vector<Location> locations;
  std::vector<Path> paths;
  std::vector<Bucket> buckets;
  std::vector<Field> fields;
  std::vector<Counter> counters;
  std::vector<Count> counts;
  std::vector<Metric> metrics;
  std::vector<Region> regions;
  std::vector<RegionTime> region_times;
  std::vector<CallCount> call_counts;
  LoopRows loop_rows;
  UsageRows usage_rows;
  std::vector<std::string> notes;

  // And not merged with a run that was measured.
  bool IsSimulated() const { return !events.empty() && events[0].IsSimulated(); }

  // An import knows its threads' CPU time only from samples of it.
  bool HasClocks() const {
    return (!run.imported && !IsSimulated()) || std::ranges::any_of(events, &Event::counts_time);
  }
};

// The first buckets of every profile.
enum FixedBucket : Id {
  kNotMemory,
  kInCache,  // No sample names it: it gets what the samples' `stall` leaves over.
  kKernel,
  kAmbiguous,
  kLostAddress,
  kNoAddress,
  kUnplaced,
  kAllocator,
  kStack,
  kThreadLocal,
  kFixedBucketCount,
};

inline std::array<Bucket, kFixedBucketCount> FixedBuckets() {
  return {{
      {"<not memory>", "none"},
      {"<in cache>", "none"},
      {"<kernel>", "none"},
      {"<ambiguous>", "unknown"},
      {"<address lost>", "unknown"},
      {"<no address>", "unknown"},
      {"<unknown>", "unknown"},
      {"<allocator>", "unknown"},
      {"<stack>", "stack"},
      {"<thread-local>", "static"},
  }};
}

constexpr std::int64_t kFullStall = 1000;

// Every field is stored as one column of integers.
struct Sample {
  enum Flag : std::int64_t {
    kCompleteStack = 1,
    kInKernel = 2,
    kEstimatedBucket = 4,  // Taken from the blocks around its address.
    kHasOffset = 8,
    kLoad = 16,
    kStore = 32,
    kContended = 64,       // Threads fight over its cache line.
    kFalseSharing = 1024,  // These two say more of kContended, where it is known.
    kTrueSharing = 2048,
  };
  std::int64_t time_ns = 0;
  std::int64_t cpu = 0;
  std::int64_t event = 0;
  std::int64_t weight = 0;
  std::int64_t path = 0;
  std::int64_t bucket = 0;
  std::int64_t flags = 0;
  std::int64_t stall = kFullStall;  // The part of the weight that waited for the bucket.
  std::int64_t offset = 0;          // In its block or variable.
  std::int64_t access_address =
      0;  // Of the instruction that made the access, in the leaf's module.
  std::int64_t latency = 0;
  std::int64_t data_source = 0;
  std::int64_t region = -1;
  std::int64_t address = 0;  // Of the data, if the event itself gave it.
  std::int64_t field = -1;
  std::int64_t line_use = 0;  // Thousandths of its cache line that its loop touches; 0 if unknown.
  std::int64_t count = 1;     // Of the samples that it stands for, from the fleet or a simulation.

  bool operator==(const Sample&) const = default;
};

// What a group counted between two of its samples in a thread. Stored as a Sample is.
struct Interval {
  std::int64_t time_ns = 0;  // These three are of its end.
  std::int64_t path = 0;
  std::int64_t region = -1;
  std::int64_t previous_path = -1;  // Stays so for a thread's first.
  std::int64_t first_counter = 0;
  std::int64_t enabled_ns = 0;
  std::int64_t running_ns = 0;
  std::array<std::int64_t, kMaxGroupCounters> counts{};
};

// Sums over some samples.
struct Tally {
  std::int64_t samples = 0;
  std::int64_t complete_samples = 0;
  std::int64_t weight = 0;
  double weight_squares = 0;
  double stall_weight = 0;
  std::int64_t estimated_weight = 0;
  double latency = 0;  // Each sample's latency times its weight.
  double latency_squares = 0;
  std::int64_t tlb_weight = 0;  // Of the samples that tell whether they missed the TLB.
  std::int64_t tlb_miss_weight = 0;

  static Tally Of(const Sample& sample) {
    const auto weight = static_cast<double>(sample.weight);
    const double latency = weight * static_cast<double>(sample.latency);
    const std::optional<bool> missed_tlb = events::MissedTlb(sample.data_source);
    const std::int64_t count = std::max<std::int64_t>(sample.count, 1);
    return {count,
            (sample.flags & Sample::kCompleteStack) != 0 ? count : 0,
            sample.weight,
            weight * weight / static_cast<double>(count),
            weight * static_cast<double>(sample.stall) / kFullStall,
            (sample.flags & Sample::kEstimatedBucket) != 0 ? sample.weight : 0,
            latency,
            latency * latency,
            missed_tlb ? sample.weight : 0,
            missed_tlb == true ? sample.weight : 0};
  }

  Tally& operator+=(const Tally& other) {
    samples += other.samples;
    complete_samples += other.complete_samples;
    weight += other.weight;
    weight_squares += other.weight_squares;
    stall_weight += other.stall_weight;
    estimated_weight += other.estimated_weight;
    latency += other.latency;
    latency_squares += other.latency_squares;
    tlb_weight += other.tlb_weight;
    tlb_miss_weight += other.tlb_miss_weight;
    return *this;
  }
};

struct Total {
  Id event;
  Id path;
  Id bucket;
  std::int64_t level;  // An events::Level.
  Tally tally;
};

// Adds samples up, a Total for each event, path, bucket and level.
class Totals {
 public:
  void Add(const Sample& sample) {
    const auto level = static_cast<std::int64_t>(events::LevelOf(sample.data_source));
    tallies_[{sample.event, sample.path, sample.bucket, level}] += Tally::Of(sample);
  }

  void Add(const Totals& other) {
    for (const auto& [key, tally] : other.tallies_) tallies_[key] += tally;
  }

  std::vector<Total> Sorted() const {
    std::vector<Total> totals;
    totals.reserve(tallies_.size());
    for (const auto& [key, tally] : tallies_) {
      totals.push_back(
          {std::get<0>(key), std::get<1>(key), std::get<2>(key), std::get<3>(key), tally});
    }
    std::ranges::sort(totals, {}, [](const Total& total) {
      return std::tie(total.event, total.path, total.bucket, total.level);
    });
    return totals;
  }

 private:
  absl::flat_hash_map<std::tuple<Id, Id, Id, Id>, Tally> tallies_;
};

}  // namespace stallprof::profile
