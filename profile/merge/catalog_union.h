// Adds the code, data structures and regions of further runs to the catalog of the first.
#pragma once

#include <vector>

#include "profile/model.h"

namespace stallprof::profile {

// For each id of a run, the one that it has in the merged catalog.
struct IdMaps {
  std::vector<Id> threads;
  std::vector<Id> paths;
  std::vector<Id> buckets;
  std::vector<Id> fields;
  std::vector<Id> regions;
  std::vector<Id> events;    // These two have kNoId for what is left out,
  std::vector<Id> counters;  // and are for the caller to fill.
  bool is_rebuilt = false;

  static IdMaps Unchanged(const Catalog& catalog);
};

inline Id Mapped(const std::vector<Id>& map, Id id) { return id == kNoId ? kNoId : map[id]; }

class CatalogUnion {
 public:
  // The ids that `merged` has already stay as they are.
  explicit CatalogUnion(Catalog& merged) : merged_(merged) {}

  // Both must have the same ranks, and threads in each. No thread is added: the nth thread of a
  // rank's mth process joins the same of the first run, or else the last that there is.
  IdMaps Add(const Catalog& run);

 private:
  std::vector<Id> MatchThreads(const Catalog& run) const;
  std::vector<Id> AddFunctions(const Catalog& run, const std::vector<Id>& files, IdMaps& maps);
  std::vector<Id> AddLocations(const Catalog& run, const std::vector<Id>& files,
                               const std::vector<Id>& functions);
  void AddBuckets(const Catalog& run, const std::vector<Id>& files, IdMaps& maps);

  Catalog& merged_;
};

}  // namespace stallprof::profile
