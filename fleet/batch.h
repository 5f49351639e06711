// What one node saw in a short time, with the stacks and names that it needs.
#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/flat_hash_map.h>
#include <absl/status/statusor.h>

#include <array>
#include <map>
#include <span>
#include <string>
#include <tuple>

#include "fleet/tables.h"

namespace stallprof::fleet {

struct Batch {
  Rows usage;
  Rows stacks;  // These two lack their last column, `seen`.
  Rows functions;

  std::string Packed() const;
  // FailedPrecondition for one of a newer version, and DataLoss for a damaged one.
  static absl::StatusOr<Batch> Unpack(const std::string& packed);
};

struct Frame {
  std::string_view function;
  std::string_view module;
};

// Whom a process's time is charged to.
struct Account {
  std::string job;
  std::string user;
  std::string binary;
  std::int64_t cores = 0;  // Those that the job was given on this node, if that is known.
  std::int64_t nodes = 0;
  std::vector<int> cpus;     // Failing that, those that the process may run on.
  bool is_parallel = false;  // It has loaded MPI or OpenMP.
};

// What one group of counters counted over some CPU time.
struct Counted {
  double cycles = 0;
  double instructions = 0;
  double flips = 0;
  std::int64_t flips_us = 0;
};

class BatchBuilder {
 public:
  explicit BatchBuilder(std::string host);

  // Times are Unix seconds. The frames run from the root to the leaf.
  void AddSample(std::int64_t time, const Account& account, std::uint32_t thread,
                 std::span<const Frame> frames, std::int64_t weight_us);
  void AddCounts(std::int64_t time, const Account& account, const Counted& counted);

  bool empty() const { return usage_.empty(); }
  std::size_t bytes() const { return bytes_; }  // Roughly, of the memory that it holds.
  Batch Build(double scale = 1) const;          // Of its CPU times.

 private:
  struct Usage {
    std::int64_t first_time = 0;
    std::int64_t last_time = 0;
    std::int64_t samples = 0;
    std::int64_t cpu_us = 0;
    std::int64_t kernel_us = 0;
    std::int64_t mpi_us = 0;
    std::int64_t cores = 0;
    std::int64_t nodes = 0;
    std::vector<bool> cpus;
    Counted counted;
    absl::btree_map<std::int64_t, std::int64_t> by_stack;
    absl::btree_map<std::int64_t, std::int64_t> by_function;
    // Of parallel programs: all its time, and the part outside MPI and OpenMP's waits.
    absl::flat_hash_map<std::uint32_t, std::pair<std::int64_t, std::int64_t>> by_thread;
  };
  using Key = std::tuple<std::int64_t, std::string, std::string, std::string>;

  Usage& UsageOf(std::int64_t time, const Account& account);
  Row RowOf(const Key& key, const Usage& usage, double scale) const;

  std::string host_;
  std::int64_t id_;
  std::size_t bytes_ = 0;
  std::map<Key, Usage> usage_;
  absl::flat_hash_map<std::int64_t, std::vector<std::int64_t>> stacks_;
  absl::flat_hash_map<std::int64_t, std::array<std::string, 2>> functions_;
};

constexpr std::string_view kKernelFrame = "<kernel>";
constexpr std::string_view kTruncatedFrame = "<truncated>";

}  // namespace stallprof::fleet
