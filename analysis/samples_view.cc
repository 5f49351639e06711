#include <fmt/format.h>

#include <algorithm>

#include "analysis/views.h"
#include "events/data_source.h"

namespace stallprof::analysis {

Table SamplesView(const Selection& selection) {
  const profile::Catalog& catalog = selection.catalog();
  Table table{{{"name", Column::Type::kText},
               {"time", Column::Type::kSeconds},
               {"rank", Column::Type::kCount, catalog.run.ranks > 0},
               {"tid", Column::Type::kCount},
               {"cpu", Column::Type::kCount, false},
               selection.AmountColumn(false),
               {"address", Column::Type::kText},
               {"level", Column::Type::kText},
               {"latency", Column::Type::kCount},
               {"tlb_miss", Column::Type::kFlag, false},
               {"data", Column::Type::kText},
               {"region", Column::Type::kText},
               {"file", Column::Type::kFile},
               {"line", Column::Type::kCount, false}}};
  std::vector<std::pair<profile::Id, profile::Sample>> samples;
  selection.ForEachSample([&samples](profile::Id thread, const profile::Sample& sample) {
    samples.emplace_back(thread, sample);
  });
  std::ranges::stable_sort(samples, {}, [](const auto& entry) { return entry.second.time_ns; });
  const bool has_latency = selection.sum().latency > 0;
  for (const auto& [thread, sample] : samples) {
    const profile::Location& location =
        selection.profile().LocationOf(static_cast<profile::Id>(sample.path));
    const auto level = static_cast<std::size_t>(events::LevelOf(sample.data_source));
    table.rows.push_back(
        {catalog.functions[location.function].name, static_cast<double>(sample.time_ns) / 1e9,
         OrNull(catalog.processes[catalog.threads[thread].process].rank),
         catalog.threads[thread].tid, sample.cpu,
         selection.Amount(static_cast<double>(sample.weight)),
         OrNull(sample.address == 0
                    ? ""
                    : fmt::format("{:#x}", static_cast<std::uint64_t>(sample.address))),
         OrNull(events::kLevelNames[level]), has_latency ? Cell(sample.latency) : Cell(),
         OrNull(events::MissedTlb(sample.data_source)), catalog.buckets[sample.bucket].name,
         sample.region < 0 ? Cell() : Cell(catalog.regions[sample.region].name),
         selection.FileCell(location.file), Selection::LineCell(location.line)});
  }
  return table;
}

}  // namespace stallprof::analysis
