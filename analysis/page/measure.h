// One quantity by call path, data structure, lane and time, in a form that only needs adding up.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <array>
#include <cstdint>
#include <random>
#include <string>
#include <vector>

#include "profile/model.h"

namespace stallprof::analysis {

class Measure {
 public:
  struct About {
    std::string name;
    std::string kind;           // sampled, counted, calls or waits. Only the first two have times.
    std::int64_t depth = 0;     // It is a part of the last one before it that is less deep.
    bool is_in_seconds = true;  // Weights are then nanoseconds.
    bool is_by_latency = false;
    std::vector<std::string> data_notes;
    std::vector<profile::Id> estimated_buckets;
  };

  // Exact sums over the whole run.
  struct Spot {
    profile::Id node;
    profile::Id bucket;
    profile::Id field;
    std::int64_t weight = 0;
    double charge = 0;  // Each entry's weight times its factor.
  };

  // A sample, or after thinning one that stands for its neighbours.
  struct Entry {
    profile::Id lane;
    profile::Id spot;
    std::int64_t time_ns;
    std::int64_t weight;
    std::int64_t factor;  // Its latency, or the thousandths of it that waited for its bucket.
  };

  Measure(About about, std::size_t most_entries) : about_(std::move(about)), most_(most_entries) {}

  void Add(std::array<profile::Id, 3> node_bucket_field, Entry entry);

  // Gives the nodes their new ids, and puts the entries in order of lane and time.
  void Finish(const std::vector<profile::Id>& node_ids);

  const About& about() const { return about_; }
  const std::vector<Spot>& spots() const { return spots_; }
  const std::vector<Entry>& entries() const { return entries_; }
  std::int64_t added() const { return added_; }

 private:
  void Thin();

  About about_;
  std::size_t most_;
  std::int64_t added_ = 0;
  std::vector<Spot> spots_;
  std::vector<Entry> entries_;
  absl::flat_hash_map<std::array<profile::Id, 3>, profile::Id> spot_ids_;
  std::minstd_rand random_{1};  // NOLINT(cert-msc32-c,cert-msc51-cpp): one profile, one page.
};

}  // namespace stallprof::analysis
