// Fills in the catalog's counters, metrics and regions, which ranks share by name.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <map>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "profile/model.h"
#include "profile/process_log.h"
#include "recording/launch.h"

namespace stallprof::profile {

class CountTable {
 public:
  // From the id in an image's records to the catalog's.
  using RegionMap = absl::flat_hash_map<std::uint64_t, Id>;

  struct Group {
    std::int64_t number;
    Id first_counter;
    std::size_t size;
  };
  using Groups = std::vector<Group>;  // Of one launch.

  explicit CountTable(Catalog& catalog) : catalog_(catalog) {}

  Groups AddLaunch(const recording::Launch& launch);

  // Nothing if the record does not fit the groups.
  static std::optional<Interval> MakeInterval(const Groups& groups,
                                              const recording::CountsRecord& record,
                                              std::span<const std::uint64_t> counts);
  void AddToThread(const Groups& groups, Id thread, const Interval& interval);

  // The log's threads are the catalog's from `first_thread` on.
  RegionMap AddRegions(const Groups& groups, const ProcessLog& log, Id first_thread);

  std::vector<std::string> Notes() const;

 private:
  Group AddGroup(const recording::CounterGroup& group);
  Id AddRegion(Id parent, const std::string& name);
  void AddReadings(const Groups& groups, Id thread, Id region,
                   std::span<const std::uint64_t> readings);

  Catalog& catalog_;
  std::map<std::vector<std::string>, Group> known_groups_;
  absl::flat_hash_map<std::pair<Id, std::int64_t>, std::size_t> thread_counts_;  // First rows.
  absl::flat_hash_map<std::pair<Id, std::string>, Id> region_ids_;
  std::set<std::string> cpus_;
  std::set<std::string> unended_;
  std::set<std::string> unbegun_;
};

}  // namespace stallprof::profile
