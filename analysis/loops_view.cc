// The views whose rows come from the machine code: loops and accesses.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "analysis/loop_costs.h"
#include "analysis/views.h"

namespace stallprof::analysis {
namespace {

using profile::Id;
using profile::kNoId;
using Type = Column::Type;

constexpr double kHotShare = 0.02;
constexpr std::size_t kMostDetails = 8;
constexpr std::size_t kNamedCallers = 3;

// The calls above the function that the loop was written in, innermost first.
std::vector<std::string> Callers(const Selection& selection, const LoopCost& cost) {
  const profile::Catalog& catalog = selection.catalog();
  const Id own = catalog.locations[catalog.loop_rows.loops[cost.loop].location].function;
  std::vector<std::string> names;
  bool is_above = false;
  for (Id path = cost.path; path != kNoId; path = catalog.paths[path].parent) {
    const profile::Location& location = selection.profile().LocationOf(path);
    if (is_above) names.push_back(catalog.functions[location.function].name);
    if (is_above && names.back() == "main") break;
    is_above |= location.function == own || !location.inlined;
  }
  return names;
}

const profile::Bucket* BucketOf(const Selection& selection, const Stalls& stalls) {
  return stalls.Bucket() == kNoId ? nullptr : &selection.catalog().buckets[stalls.Bucket()];
}

void AddDataCells(const Selection& selection, const Stalls& stalls, std::vector<Cell>& row) {
  const profile::Bucket* bucket = BucketOf(selection, stalls);
  row.push_back(bucket == nullptr ? Cell() : Cell(bucket->name));
  row.push_back(bucket == nullptr ? Cell() : OrNull(bucket->variable));
}

// A line for each set of like accesses. Those that stay in one place and cost nothing are left out.
std::vector<std::string> AccessLines(const Selection& selection, const LoopCost& cost) {
  struct Like {
    const profile::Access* access;
    const profile::Bucket* bucket;
    int count = 0;
    double stall = 0;
  };
  std::vector<Like> sets;
  for (const AccessCost& each : cost.accesses) {
    const profile::Access& access = *each.access;
    const profile::Bucket* bucket = BucketOf(selection, each.stalls);
    if (access.pattern == "fixed" && each.stalls.share() == 0) continue;
    auto like = std::ranges::find_if(sets, [&](const Like& set) {
      return set.bucket == bucket && set.access->kind == access.kind &&
             set.access->line == access.line && PatternText(*set.access) == PatternText(access);
    });
    if (like == sets.end()) like = sets.insert(like, {&access, bucket});
    ++like->count;
    like->stall += each.stalls.share();
  }
  std::vector<std::string> lines;
  for (const Like& set : sets) {
    std::string& line =
        lines.emplace_back(set.count == 1 ? set.access->kind
                                          : fmt::format("{} {}{}s", set.count, set.access->kind,
                                                        set.access->kind == "prefetch" ? "e" : ""));
    if (set.bucket != nullptr) line += " of " + ShortName(*set.bucket);
    if (set.access->line != 0) line += fmt::format(" at line {}", set.access->line);
    line += ": " + PatternText(*set.access);
    if (set.stall >= 0.005) line += fmt::format(", {:.0f}% stalled", 100 * set.stall);
  }
  return lines;
}

std::vector<std::string> Details(const Selection& selection, const LoopCost& cost,
                                 const std::vector<std::string>& names) {
  std::vector<std::string> lines = AccessLines(selection, cost);
  if (lines.size() > kMostDetails) {
    const std::size_t more = lines.size() - kMostDetails + 1;
    lines.resize(kMostDetails);
    lines.back() = fmt::format("and {} more: see --view accesses", more);
  }
  const std::vector<profile::Loop>& loops = selection.catalog().loop_rows.loops;
  std::vector<std::string> around;
  for (Id loop = loops[cost.loop].parent; loop != kNoId; loop = loops[loop].parent) {
    around.push_back(names[loop].substr(names[loop].rfind(", loop at ") + 2));
  }
  std::vector<std::string> callers = Callers(selection, cost);
  callers.resize(std::min(callers.size(), kNamedCallers));
  if (!around.empty()) lines.push_back(fmt::format("inside {}", fmt::join(around, " < ")));
  if (!callers.empty()) lines.push_back(fmt::format("called from {}", fmt::join(callers, " < ")));
  return lines;
}

std::string VectorText(const profile::Loop& loop) {
  if (loop.is_scalable) return "scalable";
  return loop.vector_bits == 0 ? "scalar" : fmt::format("{} bits", loop.vector_bits);
}

std::vector<std::string> LoopNotes(const Selection& selection, const std::vector<LoopCost>& costs) {
  if (selection.sum().samples == 0) return {};
  if (selection.catalog().loop_rows.loops.empty()) {
    return {
        "This profile has no loops. They are found in the x86-64 or AArch64 code of the programs "
        "that ran: if those are in place, delete profile.db to have it built again."};
  }
  double inside = 0;
  for (const LoopCost& cost : costs) inside += static_cast<double>(cost.self.weight);
  return {fmt::format(
      "Vector width, FP operations and patterns are static: they describe one turn's instructions, "
      "not traffic to memory. Strides are in bytes. {:.0f}% of the samples lie in no loop of their "
      "own function.",
      100 * std::max(1 - selection.Share(inside), 0.0))};
}

}  // namespace

Table LoopsView(const Selection& selection) {
  const profile::Catalog& catalog = selection.catalog();
  const std::vector<profile::Loop>& loops = catalog.loop_rows.loops;
  Table table{{{"name", Type::kText},
               {"self", Type::kShare},
               {"self_error", Type::kShare, false},
               {"total", Type::kShare},
               {"total_error", Type::kShare, false},
               {"stalled", Type::kShare},
               selection.AmountColumn(false),
               {"samples", Type::kCount, false},
               {"vector", Type::kText},
               {"vector_bits", Type::kCount, false},
               {"static_flops_per_access", Type::kNumber},
               {"static_flops", Type::kCount, false},
               {"static_loads", Type::kCount, false},
               {"static_stores", Type::kCount, false},
               {"static_bytes", Type::kCount, false},
               {"static_calls", Type::kCount, false},
               {"static_instructions", Type::kCount, false},
               {"pattern", Type::kText, false},
               {"stride", Type::kCount, false},
               {"accesses", Type::kText, false},
               {"function", Type::kText, false},
               {"module", Type::kText, false},
               {"file", Type::kFile, false},
               {"line", Type::kCount, false},
               {"last_line", Type::kCount, false},
               {"address", Type::kText, false},
               {"nesting", Type::kCount, false},
               {"parent", Type::kText, false},
               {"callers", Type::kText, false},
               {"data", Type::kText, false},
               {"variable", Type::kText, false}}};
  const std::vector<std::string> names = LoopNames(catalog);
  const std::vector<LoopCost> costs = LoopCosts(selection);
  for (const LoopCost& cost : costs) {
    const profile::Loop& loop = loops[cost.loop];
    const profile::Location& location = catalog.locations[loop.location];
    const profile::Function& function = catalog.functions[location.function];
    const double self = selection.Share(static_cast<double>(cost.self.weight));
    const double total = selection.Share(static_cast<double>(cost.total_weight));
    const double moves = static_cast<double>(loop.loads) + static_cast<double>(loop.stores);
    const AccessCost* main = cost.MainAccess();
    std::int64_t nesting = 1;
    for (Id outer = loop.parent; outer != kNoId; outer = loops[outer].parent) ++nesting;
    table.rows.push_back({names[cost.loop],
                          self,
                          selection.Error(self),
                          total,
                          selection.Error(total),
                          cost.stalls.share(),
                          selection.Amount(static_cast<double>(cost.self.weight)),
                          cost.self.samples,
                          VectorText(loop),
                          loop.vector_bits,
                          moves > 0 ? Cell(static_cast<double>(loop.flops) / moves) : Cell(),
                          loop.flops,
                          loop.loads,
                          loop.stores,
                          loop.moved_bytes,
                          loop.calls,
                          loop.instructions,
                          main == nullptr ? Cell() : Cell(main->access->pattern),
                          main == nullptr ? Cell() : OrNull(main->access->stride),
                          OrNull(fmt::format("{}", fmt::join(AccessLines(selection, cost), "; "))),
                          function.name,
                          selection.ModuleCell(function.module),
                          selection.FileCell(location.file),
                          Selection::LineCell(location.line),
                          Selection::LineCell(loop.last_line),
                          fmt::format("{:#x}", loop.address),
                          nesting,
                          loop.parent == kNoId ? Cell() : Cell(names[loop.parent]),
                          OrNull(fmt::format("{}", fmt::join(Callers(selection, cost), " < ")))});
    AddDataCells(selection, cost.stalls, table.rows.back());
    if (self >= kHotShare || table.details.empty()) {
      table.details.resize(table.rows.size());
      table.details.back() = Details(selection, cost, names);
    }
  }
  table.notes = LoopNotes(selection, costs);
  return table;
}

Table AccessesView(const Selection& selection) {
  Table table{{{"name", Type::kText},
               {"kind", Type::kText},
               {"bytes", Type::kCount},
               {"pattern", Type::kText},
               {"stride", Type::kCount},
               {"self", Type::kShare},
               {"self_error", Type::kShare, false},
               {"stalled", Type::kShare},
               {"samples", Type::kCount, false},
               {"address", Type::kText, false},
               {"file", Type::kFile, false},
               {"line", Type::kCount},
               {"data", Type::kText},
               {"variable", Type::kText}}};
  const std::vector<std::string> names = LoopNames(selection.catalog());
  const std::vector<LoopCost> loops = LoopCosts(selection);
  std::vector<const AccessCost*> costs;
  for (const LoopCost& loop : loops) {
    for (const AccessCost& cost : loop.accesses) {
      if (selection.has_data_filter() ? cost.tally.samples != 0 : loop.self.samples != 0) {
        costs.push_back(&cost);
      }
    }
  }
  std::ranges::stable_sort(costs, std::greater(),
                           [](const AccessCost* cost) { return cost->tally.weight; });
  for (const AccessCost* cost : costs) {
    const profile::Access& access = *cost->access;
    const double self = selection.Share(static_cast<double>(cost->tally.weight));
    table.rows.push_back({names[access.loop], access.kind, access.bytes, access.pattern,
                          OrNull(access.stride), self, selection.Error(self), cost->stalls.share(),
                          cost->tally.samples, fmt::format("{:#x}", access.address),
                          selection.FileCell(access.file), Selection::LineCell(access.line)});
    AddDataCells(selection, cost->stalls, table.rows.back());
  }
  table.notes = LoopNotes(selection, loops);
  return table;
}

}  // namespace stallprof::analysis
