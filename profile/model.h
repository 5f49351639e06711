// What a profile holds. docs/profile.md gives the same as a schema; an id is an index into its
// list.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace stallprof::profile {

using Id = std::uint32_t;
constexpr Id kNoId = ~Id{0};

struct Run {
  std::vector<std::string> command;
  std::int64_t start_unix_ns = 0;  // All other times count from here.
  std::int64_t wall_ns = 0;
  std::int64_t ranks = 0;  // Those that were recorded; 0 outside a parallel job.
  std::int64_t lost_samples = 0;
  std::int64_t profiler_ns = 0;  // CPU time of the handler, heap tracking and the launcher.
  bool live = false;             // It had not ended when the profile was built.
  std::string recordings;        // A digest of the names and sizes of the files it was built from.
};

struct Event {
  std::string name;
  std::string source;
  bool counts_time = false;  // Weights are nanoseconds.
  bool sees_kernel = false;
  std::int64_t period = 0;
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
};

struct Catalog {
  Run run;
  std::vector<Event> events;
  std::vector<Process> processes;
  std::vector<Thread> threads;
  std::vector<Module> modules;
  std::vector<std::string> files;
  std::vector<Function> functions;
  std::vector<Location> locations;
  std::vector<Path> paths;
  std::vector<Bucket> buckets;
  std::vector<std::string> notes;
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

  bool operator==(const Sample&) const = default;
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

  static Tally Of(const Sample& sample) {
    const auto weight = static_cast<double>(sample.weight);
    return {1,
            (sample.flags & Sample::kCompleteStack) != 0 ? 1 : 0,
            sample.weight,
            weight * weight,
            weight * static_cast<double>(sample.stall) / kFullStall,
            (sample.flags & Sample::kEstimatedBucket) != 0 ? sample.weight : 0,
            weight * static_cast<double>(sample.latency)};
  }

  Tally& operator+=(const Tally& other) {
    samples += other.samples;
    complete_samples += other.complete_samples;
    weight += other.weight;
    weight_squares += other.weight_squares;
    stall_weight += other.stall_weight;
    estimated_weight += other.estimated_weight;
    latency += other.latency;
    return *this;
  }
};

struct Total {
  Id event;
  Id path;
  Id bucket;
  Tally tally;
};

}  // namespace stallprof::profile
