// Call paths merged by source line and loop, for the viewer to add up by any of those.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <string>
#include <tuple>
#include <vector>

#include "analysis/selection.h"

namespace stallprof::analysis {

class PlaceTree {
 public:
  struct Place {
    profile::Id function;
    profile::Id file = profile::kNoId;
    std::int64_t line = 0;
    profile::Id loop = profile::kNoId;
  };

  struct Node {
    profile::Id parent;
    profile::Id place;
  };

  // Past `most_paths`, the lightest paths keep only their last frame and their heavy beginning.
  PlaceTree(const Selection& selection, std::size_t most_paths);

  // Both make the nodes that are missing.
  profile::Id NodeOf(profile::Id path);
  profile::Id NodeOfCall(profile::Id path, const std::string& call);

  // Puts every node just before those under it, and returns each one's new id. It comes last.
  std::vector<profile::Id> Order();

  // The catalog's, and then those that stand for calls and for folded paths.
  const std::vector<profile::Function>& functions() const { return functions_; }
  const std::vector<Place>& places() const { return places_; }
  const std::vector<Node>& nodes() const { return nodes_; }
  const std::vector<std::string>& notes() const { return notes_; }

 private:
  profile::Id Child(profile::Id parent, const Place& place);
  profile::Id Child(profile::Id parent, const std::string& name);
  profile::Id ChildFor(profile::Id parent, profile::Id path);

  const profile::Catalog& catalog_;
  std::vector<bool> is_folded_;       // By path.
  std::vector<profile::Id> node_of_;  // Likewise.
  std::vector<profile::Function> functions_;
  std::vector<Place> places_;
  std::vector<Node> nodes_;
  std::vector<std::string> notes_;
  absl::flat_hash_map<std::string, profile::Id> added_functions_;
  absl::flat_hash_map<std::tuple<profile::Id, profile::Id, std::int64_t, profile::Id>, profile::Id>
      place_ids_;
  absl::flat_hash_map<std::pair<profile::Id, profile::Id>, profile::Id> children_;
};

}  // namespace stallprof::analysis
