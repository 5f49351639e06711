#include "analysis/call_counts.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "analysis/views.h"

namespace stallprof::analysis {
namespace {

using Type = Column::Type;

// By function and module, over the chosen ranks.
std::map<std::pair<std::string, std::string>, profile::CallCount> CountsOfCalls(
    const Selection& selection) {
  const profile::Catalog& catalog = selection.catalog();
  std::set<std::int64_t> ranks;
  for (std::size_t i = 0; i < catalog.threads.size(); ++i) {
    if (selection.threads()[i])
      ranks.insert(catalog.processes[catalog.threads[i].process].rank.value_or(0));
  }
  std::map<std::pair<std::string, std::string>, profile::CallCount> sums;
  for (const profile::CallCount& count : catalog.call_counts) {
    if (!ranks.contains(count.rank)) continue;
    const auto [sum, is_new] = sums.try_emplace({count.function, count.module}, count);
    if (is_new) continue;
    sum->second.count += count.count;
    sum->second.is_throttled |= count.is_throttled;
  }
  return sums;
}

bool MayHaveLostCalls(const profile::Catalog& catalog, const profile::CallCount& count) {
  return count.source == "old uprobe" &&
         std::ssize(catalog.processes) > std::max<std::int64_t>(catalog.run.ranks, 1);
}

bool IsInlinedAnywhere(const profile::Catalog& catalog, const std::string& function) {
  return std::ranges::any_of(catalog.locations, [&](const profile::Location& location) {
    return location.inlined && catalog.functions[location.function].name == function;
  });
}

}  // namespace

Table CallsView(const Selection& selection) {
  Table table{{{"name", Type::kText},
               {"count", Type::kCount},
               {"bound", Type::kText},
               {"exact", Type::kFlag, false},
               {"throttled", Type::kFlag, false},
               {"seconds", Type::kSeconds},
               {"seconds_per_call", Type::kSeconds},
               {"module", Type::kText},
               {"source", Type::kText}}};
  const auto counts = CountsOfCalls(selection);
  if (counts.empty()) {
    table.notes.emplace_back(
        "No calls were counted. Name functions with `stallprof run --count NAME`.");
    return table;
  }
  const Table functions = FunctionsView(selection);
  for (const auto& [key, count] : counts) {
    double share = 0;
    for (const std::vector<Cell>& row : functions.rows) {
      if (row[0] == Cell(count.function) && functions.At(row, "module") == Cell(count.module)) {
        share += functions.Get<double>(row, "total");
      }
    }
    const bool is_inlined = IsInlinedAnywhere(selection.catalog(), count.function);
    const bool is_exact =
        !count.is_throttled && !is_inlined && !MayHaveLostCalls(selection.catalog(), count);
    const double seconds = share * static_cast<double>(selection.sum().weight) / 1e9;
    const bool is_timed = selection.event().counts_time;
    table.rows.push_back(
        {count.function, count.count, is_exact ? Cell() : Cell("at least"), is_exact,
         count.is_throttled, is_timed ? Cell(seconds) : Cell(),
         is_timed && is_exact && count.count > 0 && seconds > 0 && !selection.is_filtered()
             ? Cell(seconds / static_cast<double>(count.count))
             : Cell(),
         count.module, count.source});
    if (count.is_throttled) {
      table.notes.push_back(fmt::format(
          "{} was called too often to count within the budget, so its count stops early. Its time "
          "is from samples, and whole. Raise --overhead to count further.",
          count.function));
    } else if (is_inlined) {
      table.notes.push_back(
          fmt::format("{} was also inlined, and those calls are not counted.", count.function));
    }
  }
  std::ranges::stable_sort(table.rows, std::greater(), [](const auto& row) { return row[1]; });
  if (selection.is_filtered())
    table.notes.emplace_back("Of the filters, only --rank and --host apply to the counts.");
  return table;
}

std::optional<std::int64_t> CallsOfFunctions(const Selection& selection,
                                             const std::vector<bool>& locations) {
  const profile::Catalog& catalog = selection.catalog();
  std::set<std::string> functions;
  for (std::size_t i = 0; i < locations.size(); ++i) {
    if (locations[i]) functions.insert(catalog.functions[catalog.locations[i].function].name);
  }
  for (std::size_t i = 0; i < locations.size() && !catalog.call_counts.empty(); ++i) {
    const bool is_counted = locations[i] && !catalog.locations[i].inlined;
    if (!is_counted && functions.contains(catalog.functions[catalog.locations[i].function].name))
      return std::nullopt;
  }
  std::optional<std::int64_t> sum;
  for (const auto& [key, count] : CountsOfCalls(selection)) {
    if (functions.erase(count.function) == 0) continue;
    if (count.is_throttled || MayHaveLostCalls(catalog, count)) return std::nullopt;
    sum = sum.value_or(0) + count.count;
  }
  return functions.empty() ? sum : std::nullopt;
}

}  // namespace stallprof::analysis
