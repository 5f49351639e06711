#include "analysis/loop_costs.h"

#include <absl/container/flat_hash_map.h>
#include <fmt/format.h>

#include <algorithm>

namespace stallprof::analysis {

using profile::Id;
using profile::kNoId;

void Stalls::Add(const Selection& selection, const profile::Total& total) {
  const std::string& kind = selection.catalog().buckets[total.bucket].kind;
  if (kind == "none" || (kind == "unknown" && total.bucket != profile::kAllocator)) return;
  const double latency = selection.sum().latency;
  const double share =
      latency > 0 ? total.tally.latency / latency : selection.Share(total.tally.stall_weight);
  share_ += share;
  by_bucket_[total.bucket].first += share;
  by_bucket_[total.bucket].second += total.tally.weight;
}

Id Stalls::Bucket() const {
  const auto most =
      std::ranges::max_element(by_bucket_, {}, [](const auto& entry) { return entry.second; });
  return most == by_bucket_.end() ? kNoId : most->first;
}

const AccessCost* LoopCost::MainAccess() const {
  return accesses.empty() || accesses[0].tally.samples == 0 ? nullptr : accesses.data();
}

std::vector<LoopCost> LoopCosts(const Selection& selection) {
  const profile::Catalog& catalog = selection.catalog();
  const profile::LoopRows& rows = catalog.loop_rows;
  std::vector<LoopCost> costs(rows.loops.size());
  absl::flat_hash_map<std::pair<Id, std::int64_t>, std::size_t> access_places;
  for (const profile::Access& access : rows.accesses) {
    access_places[{access.loop, access.address}] = costs[access.loop].accesses.size();
    costs[access.loop].accesses.push_back({&access});
  }
  std::vector<const profile::Total*> counted_for(costs.size());  // So that recursion counts once.
  std::vector<std::int64_t> heaviest(costs.size());
  absl::flat_hash_map<std::pair<Id, Id>, std::int64_t> by_caller;
  for (const profile::Total& total : selection.totals()) {
    if (const profile::Location& leaf = selection.profile().LocationOf(total.path);
        leaf.loop != kNoId) {
      LoopCost& own = costs[leaf.loop];
      own.self += total.tally;
      own.stalls.Add(selection, total);
      if (const auto place = access_places.find({leaf.loop, leaf.address});
          place != access_places.end()) {
        own.accesses[place->second].tally += total.tally;
        own.accesses[place->second].stalls.Add(selection, total);
      }
    }
    for (Id path = total.path; path != kNoId; path = catalog.paths[path].parent) {
      Id loop = selection.profile().LocationOf(path).loop;
      if (loop == kNoId) continue;
      Id real = path;
      while (selection.profile().LocationOf(real).inlined && catalog.paths[real].parent != kNoId) {
        real = catalog.paths[real].parent;
      }
      for (; loop != kNoId && counted_for[loop] != &total; loop = rows.loops[loop].parent) {
        counted_for[loop] = &total;
        costs[loop].total_weight += total.tally.weight;
        const std::int64_t weight = by_caller[{loop, catalog.paths[real].parent}] +=
            total.tally.weight;
        if (weight < heaviest[loop]) continue;
        heaviest[loop] = weight;
        costs[loop].path = path;
      }
    }
  }
  for (Id loop = 0; loop < costs.size(); ++loop) {
    costs[loop].loop = loop;
    std::ranges::stable_sort(costs[loop].accesses, std::greater(), [](const AccessCost& cost) {
      return std::pair(cost.stalls.share(), cost.tally.weight);
    });
  }
  std::erase_if(costs, [](const LoopCost& cost) { return cost.total_weight == 0; });
  std::ranges::stable_sort(costs, std::greater(), [&selection](const LoopCost& cost) {
    return std::tuple(selection.has_data_filter() ? cost.stalls.share() : 0, cost.self.weight,
                      cost.total_weight, cost.loop);
  });
  return costs;
}

std::string LoopPlace(const profile::Catalog& catalog, Id loop) {
  const profile::Loop& row = catalog.loop_rows.loops[loop];
  const profile::Location& location = catalog.locations[row.location];
  if (location.file == kNoId || location.line == 0)
    return fmt::format("loop at {:#x}", row.address);
  const std::string& file = catalog.files[location.file];
  return fmt::format("loop at {}:{}", file.substr(file.rfind('/') + 1), location.line);
}

std::vector<std::string> LoopNames(const profile::Catalog& catalog) {
  const std::vector<profile::Loop>& loops = catalog.loop_rows.loops;
  std::vector<std::string> names;
  std::map<std::string, int> uses;
  for (Id loop = 0; loop < loops.size(); ++loop) {
    const Id function = catalog.locations[loops[loop].location].function;
    ++uses[names.emplace_back(catalog.functions[function].name + ", " + LoopPlace(catalog, loop))];
  }
  for (Id loop = 0; loop < loops.size(); ++loop) {
    if (uses[names[loop]] > 1) names[loop] += fmt::format(" ({:#x})", loops[loop].address);
  }
  return names;
}

std::string PatternText(const profile::Access& access) {
  if (access.pattern != "strided") return access.pattern;
  return access.stride ? fmt::format("strided by {}", *access.stride) : "strided by a variable";
}

const std::string& ShortName(const profile::Bucket& bucket) {
  return bucket.variable.empty() ? bucket.name : bucket.variable;
}

}  // namespace stallprof::analysis
