#include <absl/container/btree_map.h>
#include <fmt/format.h>

#include <algorithm>

#include "analysis/advice/rules.h"
#include "analysis/loop_costs.h"
#include "analysis/sharing.h"
#include "analysis/summary.h"
#include "profile/frame_roles.h"

namespace stallprof::analysis {

using profile::Id;
using profile::kNoId;

Facts::Facts(const Selection& chosen)
    : selection(chosen),
      calls(chosen),
      parallel(ParallelFiguresOf(chosen, calls)),
      is_waiting(PathsThatWait(chosen.catalog(), calls, parallel.has_value())),
      own(chosen.Without(is_waiting)) {
  const ThreadTimes times = WorkingTimes(selection);
  const double whole = times.user + times.kernel + times.blocked;
  life = parallel ? parallel->life() : whole;
  if (whole > 0 && catalog().HasClocks()) {
    cpu_share = std::min((times.user + times.kernel) / life, 1.0);
  }
}

Facts::Facts(const Selection& part, const Facts& whole)
    : selection(part),
      calls(part),
      is_waiting(whole.is_waiting),
      own(part.Without(is_waiting)),
      life(whole.life),
      cpu_share(whole.cpu_share) {}

bool Facts::HasTime() const {
  return selection.sum().samples >= kFewSamples &&
         (selection.event().counts_time || selection.event().name == "cycles");
}

std::string Facts::Command(const std::string& words) const {
  std::string command = "stallprof " + words + " --";
  for (const std::string& word : catalog().run.command) command += " " + ShellQuoted(word);
  return command;
}

std::string_view ModuleNameOf(const profile::Catalog& catalog, const profile::Location& location) {
  const Id module = catalog.functions[location.function].module;
  return module == kNoId ? std::string_view() : catalog.modules[module].name;
}

std::function<double(const profile::Sample&)> SamplesOn(std::vector<bool> paths) {
  return
      [own = std::move(paths)](const profile::Sample& sample) { return own[sample.path] ? 1 : 0; };
}

OwnCost CostOf(const Facts& facts, const std::vector<bool>& paths) {
  struct Place {
    double share = 0;
    Id path = kNoId;
    std::map<Id, double> callees;
  };
  const profile::Catalog& catalog = facts.catalog();
  const profile::Profile& profile = facts.selection.profile();
  const auto is_passed_over = [&](Id path) {
    const profile::Function& function = profile.FunctionOf(path);
    return function.module == kNoId || IsRuntime(catalog, profile.LocationOf(path)) ||
           profile::RoleOf(catalog.modules[function.module].name, function.name, "") !=
               profile::FrameRole::kUser;
  };
  OwnCost cost;
  absl::btree_map<std::pair<Id, std::int64_t>, Place> places;  // By function and line.
  for (const profile::Total& total : facts.own.totals()) {
    if (!paths[total.path]) continue;
    const double share = facts.own.Share(static_cast<double>(total.tally.weight));
    cost.share += share;
    Id callee = total.path;
    Id path = total.path;
    while (catalog.paths[path].parent != kNoId && is_passed_over(path)) {
      if (profile.FunctionOf(path).name != "<stallprof>") callee = path;
      path = catalog.paths[path].parent;
    }
    Place& place = places[{profile.LocationOf(path).function, profile.LocationOf(path).line}];
    place.share += share;
    place.path = path;
    place.callees[profile.LocationOf(callee).function] += share;
  }
  for (const auto& [key, place] : places) {
    if (place.share <= cost.path_share) continue;
    cost = {cost.share, place.path, place.share, catalog.functions[Costliest(place.callees)].name};
  }
  return cost;
}

std::string Brief(const std::string& name) {
  constexpr std::size_t kLongestName = 100;
  if (name.size() <= kLongestName) return name;
  std::size_t end = kLongestName;
  while (end > 0 && (name[end] & 0xc0) == 0x80) --end;
  return name.substr(0, end) + "…";
}

std::string DataName(const profile::Bucket& bucket) {
  if (bucket.variable.empty() || bucket.variable == bucket.name) return Brief(bucket.name);
  return fmt::format("{} ({})", Brief(bucket.variable), Brief(bucket.name));
}

CodePlace PlaceOfPath(const profile::Catalog& catalog, Id path) {
  const profile::Location& location = catalog.locations[catalog.paths[path].location];
  CodePlace place{Brief(catalog.functions[location.function].name), location.function,
                  location.file, location.line};
  if (location.file != kNoId && location.line != 0) {
    const std::string& file = catalog.files[location.file];
    place.text += fmt::format(" ({}:{})", file.substr(file.rfind('/') + 1), location.line);
  }
  return place;
}

CodePlace PlaceOfLoop(const profile::Catalog& catalog, Id loop) {
  const profile::Location& location = catalog.locations[catalog.loop_rows.loops[loop].location];
  return {Brief(catalog.functions[location.function].name) + ", " + LoopPlace(catalog, loop),
          location.function, location.file, location.line};
}

}  // namespace stallprof::analysis
