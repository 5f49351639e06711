// What each loop and each of its accesses costs in a selection.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "analysis/selection.h"

namespace stallprof::analysis {

// The shares of waiting, as the data view has them, by bucket.
class Stalls {
 public:
  void Add(const Selection& selection, const profile::Total& total);

  double share() const { return share_; }
  // The structure that is waited for most, or else the one that is used most; or kNoId.
  profile::Id Bucket() const;

 private:
  double share_ = 0;
  std::map<profile::Id, std::pair<double, std::int64_t>> by_bucket_;  // With the weight.
};

struct AccessCost {
  const profile::Access* access;
  profile::Tally tally;
  Stalls stalls;
};

struct LoopCost {
  profile::Id loop;
  profile::Tally self;  // In neither an inner loop nor a call.
  std::int64_t total_weight = 0;
  Stalls stalls;                      // Of `self`.
  profile::Id path = profile::kNoId;  // That reaches it with the most weight.
  std::vector<AccessCost> accesses;   // The costliest first.

  // The one that waits most, or failing that the one that most samples fall on; or null.
  const AccessCost* MainAccess() const;
};

// The costliest first: by their own weight, or under --data by their waiting.
std::vector<LoopCost> LoopCosts(const Selection& selection);

// `loop at quake.c:1262`, or `loop at 0x15b20` if there are no lines.
std::string LoopPlace(const profile::Catalog& catalog, profile::Id loop);

// For each loop, its function and place; and its address, if others have those too.
std::vector<std::string> LoopNames(const profile::Catalog& catalog);

// As `strided by 256`.
std::string PatternText(const profile::Access& access);

// Its variable if that is known, and else its name.
const std::string& ShortName(const profile::Bucket& bucket);

}  // namespace stallprof::analysis
