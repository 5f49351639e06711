#include "analysis/page/place_tree.h"

#include <fmt/format.h>

#include <algorithm>

namespace stallprof::analysis {
namespace {

using profile::Id;
using profile::kNoId;

constexpr const char* kFoldedName = "<light call paths>";

// With all under it, and summed over events.
std::vector<double> SharesByPath(const Selection& selection) {
  const profile::Catalog& catalog = selection.catalog();
  std::vector<double> wholes(catalog.events.size(), 1);
  for (const profile::Total& total : selection.all_totals()) {
    wholes[total.event] += static_cast<double>(total.tally.weight);
  }
  std::vector<double> shares(catalog.paths.size());
  for (const profile::Total& total : selection.all_totals()) {
    shares[total.path] += static_cast<double>(total.tally.weight) / wholes[total.event];
  }
  for (std::size_t path = shares.size(); path-- > 0;) {
    if (catalog.paths[path].parent != kNoId) shares[catalog.paths[path].parent] += shares[path];
  }
  return shares;
}

}  // namespace

PlaceTree::PlaceTree(const Selection& selection, std::size_t most_paths)
    : catalog_(selection.catalog()),
      is_folded_(catalog_.paths.size()),
      node_of_(catalog_.paths.size(), kNoId),
      functions_(catalog_.functions) {
  const std::vector<double> shares = SharesByPath(selection);
  if (shares.size() <= most_paths) return;
  std::vector<double> sorted = shares;
  std::ranges::sort(sorted, std::greater());
  const double lightest = sorted[most_paths];
  if (lightest == 0) return;
  for (Id path = 0; path < shares.size(); ++path) is_folded_[path] = shares[path] <= lightest;
  notes_.push_back(fmt::format(
      "Calls with at most {:.2g}% of the samples are folded into {}. Each function keeps its own "
      "cost, but its total lacks what it called there.",
      100 * lightest, kFoldedName));
}

Id PlaceTree::Child(Id parent, const Place& place) {
  const auto [known, is_new] =
      place_ids_.try_emplace({place.function, place.file, place.line, place.loop}, places_.size());
  if (is_new) places_.push_back(place);
  const Id node = children_.try_emplace({parent, known->second}, nodes_.size()).first->second;
  if (node == nodes_.size()) nodes_.push_back({parent, known->second});
  return node;
}

Id PlaceTree::Child(Id parent, const std::string& name) {
  const auto [known, is_new] = added_functions_.try_emplace(name, functions_.size());
  if (is_new) functions_.push_back({name});
  return Child(parent, Place{known->second});
}

Id PlaceTree::ChildFor(Id parent, Id path) {
  const profile::Location& location = catalog_.locations[catalog_.paths[path].location];
  return node_of_[path] =
             Child(parent, Place{location.function, location.file, location.line, location.loop});
}

Id PlaceTree::NodeOf(Id path) {
  if (node_of_[path] != kNoId) return node_of_[path];
  std::vector<Id> missing;
  Id above = catalog_.paths[path].parent;
  for (; above != kNoId && (is_folded_[above] || node_of_[above] == kNoId);
       above = catalog_.paths[above].parent) {
    if (!is_folded_[above]) missing.push_back(above);
  }
  Id node = above == kNoId ? kNoId : node_of_[above];
  for (auto next = missing.rbegin(); next != missing.rend(); ++next) node = ChildFor(node, *next);
  return ChildFor(is_folded_[path] ? Child(node, kFoldedName) : node, path);
}

Id PlaceTree::NodeOfCall(Id path, const std::string& call) { return Child(NodeOf(path), call); }

std::vector<Id> PlaceTree::Order() {
  std::vector<Id> sizes(nodes_.size(), 1);
  for (std::size_t node = nodes_.size(); node-- > 0;) {
    if (nodes_[node].parent != kNoId) sizes[nodes_[node].parent] += sizes[node];
  }
  std::vector<Id> ids(nodes_.size());
  std::vector<Id> next_under(nodes_.size());
  std::vector<Node> ordered(nodes_.size());
  for (Id node = 0, next_root = 0; node < nodes_.size(); ++node) {
    const Id parent = nodes_[node].parent;
    Id& next = parent == kNoId ? next_root : next_under[parent];
    ids[node] = std::exchange(next, next + sizes[node]);
    next_under[node] = ids[node] + 1;
    ordered[ids[node]] = {parent == kNoId ? kNoId : ids[parent], nodes_[node].place};
  }
  nodes_ = std::move(ordered);
  return ids;
}

}  // namespace stallprof::analysis
