#include "analysis/advice/stall.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <map>

#include "analysis/code_costs.h"
#include "analysis/loop_costs.h"
#include "analysis/sharing.h"

namespace stallprof::analysis {
namespace {

const profile::Access* UsualAccess(const Selection& selection, const CodeCost& code,
                                   absl::FunctionRef<double(const profile::Total&)> weight_of) {
  absl::flat_hash_map<std::pair<profile::Id, std::int64_t>, double> by_instruction;
  for (const profile::Total* total : code.totals) {
    const profile::Location& leaf = selection.profile().LocationOf(total->path);
    by_instruction[{leaf.loop, leaf.address}] += weight_of(*total);
  }
  std::map<std::string, double> by_pattern;
  for (const profile::Access& access : selection.catalog().loop_rows.accesses) {
    const auto own = by_instruction.find({access.loop, access.address});
    if (own == by_instruction.end()) continue;
    if (2 * (by_pattern[PatternText(access)] += own->second) > code.weight) return &access;
  }
  return nullptr;
}

// Code that has no loop, or is the C library's, is changed where it is called.
std::string PlaceToChange(const Selection& selection, const CodeCost& code,
                          absl::FunctionRef<double(const profile::Total&)> weight_of) {
  const profile::Catalog& catalog = selection.catalog();
  const auto is_libc = [&catalog](profile::Id function) {
    const profile::Id module = catalog.functions[function].module;
    return module != profile::kNoId && (catalog.modules[module].name.starts_with("libc.") ||
                                        catalog.modules[module].name.starts_with("libc-"));
  };
  if (code.loop != profile::kNoId && !is_libc(code.function)) return NameOf(catalog, code);
  std::map<profile::Id, double> by_loop;
  for (const profile::Total* total : code.totals) {
    for (profile::Id path = catalog.paths[total->path].parent; path != profile::kNoId;
         path = catalog.paths[path].parent) {
      const profile::Location& caller = selection.profile().LocationOf(path);
      if (caller.loop == profile::kNoId || is_libc(caller.function)) continue;
      if (2 * (by_loop[caller.loop] += weight_of(*total)) <= code.weight) break;
      const profile::Location& loop =
          catalog.locations[catalog.loop_rows.loops[caller.loop].location];
      return catalog.functions[code.function].name + " under " +
             NameOf(catalog, {loop.function, caller.loop});
    }
  }
  return NameOf(catalog, code);
}

bool IsContended(const Selection& selection, const DataCost& cost) {
  if (!HasContention(selection)) return false;
  double weight = 0;
  selection.ForEachContendedSample([&](profile::Id /*thread*/, const profile::Sample& sample) {
    if (sample.bucket == cost.bucket &&
        &selection.catalog().events[sample.event] == &selection.event()) {
      weight += static_cast<double>(sample.weight);
    }
  });
  return 2 * weight > cost.weight;
}

}  // namespace

Stall StallOn(const Selection& selection, const DataCost& cost) {
  const bool is_of_latency = selection.sum().latency > 0;
  const auto weight_of = [&](const profile::Total& total) {
    if (total.bucket != cost.bucket) return 0.0;
    return is_of_latency ? total.tally.latency : total.tally.stall_weight;
  };
  const CodeCost code = CodeCosts(selection, Split::kMainLoops, weight_of).front();
  std::optional<FieldCost> field = CostliestField(selection, cost.bucket);
  if (field && field->data_share <= 0.5) field.reset();
  const std::string text = PlaceToChange(selection, code, weight_of);
  return {cost.share,
          {text, code.function, code.file, code.line},
          UsualAccess(selection, code, weight_of),
          IsContended(selection, cost),
          field};
}

}  // namespace stallprof::analysis
