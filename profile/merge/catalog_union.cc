#include "profile/merge/catalog_union.h"

#include <absl/strings/str_replace.h>

#include <map>
#include <numeric>

#include "profile/merge/unite.h"
#include "profile/module_pairs.h"

namespace stallprof::profile {
namespace {

using Ids = std::vector<Id>;

Ids Identity(std::size_t count) {
  Ids ids(count);
  std::iota(ids.begin(), ids.end(), 0);
  return ids;
}

// By rank, and then process by process.
std::map<std::int64_t, std::vector<Ids>> ThreadsByRank(const Catalog& catalog) {
  std::vector<Ids> by_process(catalog.processes.size());
  for (Id id = 0; id < catalog.threads.size(); ++id) {
    by_process[catalog.threads[id].process].push_back(id);
  }
  std::map<std::int64_t, std::vector<Ids>> by_rank;
  for (Id id = 0; id < by_process.size(); ++id) {
    if (by_process[id].empty()) continue;
    by_rank[catalog.processes[id].rank.value_or(0)].push_back(by_process[id]);
  }
  return by_rank;
}

}  // namespace

IdMaps IdMaps::Unchanged(const Catalog& catalog) {
  return {Identity(catalog.threads.size()), Identity(catalog.paths.size()),
          Identity(catalog.buckets.size()), Identity(catalog.fields.size()),
          Identity(catalog.regions.size()), Identity(catalog.events.size()),
          Identity(catalog.counters.size())};
}

Ids CatalogUnion::MatchThreads(const Catalog& run) const {
  const auto nth = [](const auto& list, std::size_t n) -> const auto& {
    return list[std::min(n, list.size() - 1)];
  };
  const std::map<std::int64_t, std::vector<Ids>> first = ThreadsByRank(merged_);
  Ids threads(run.threads.size());
  for (const auto& [rank, processes] : ThreadsByRank(run)) {
    for (std::size_t m = 0; m < processes.size(); ++m) {
      for (std::size_t n = 0; n < processes[m].size(); ++n) {
        threads[processes[m][n]] = nth(nth(first.at(rank), m), n);
      }
    }
  }
  return threads;
}

Ids CatalogUnion::AddFunctions(const Catalog& run, const Ids& files, IdMaps& maps) {
  ModulePairs modules = PairModules(run, merged_);
  maps.is_rebuilt = modules.is_rebuilt;
  for (Id id = 0; id < run.modules.size(); ++id) {
    if (modules.partners[id] != kNoId) continue;
    modules.partners[id] = static_cast<Id>(merged_.modules.size());
    merged_.modules.push_back(run.modules[id]);
  }
  return Unite(
      merged_.functions, run.functions,
      [&](Function function, const Ids&) {
        if (const Id module = function.module; module != kNoId) {
          function.module = modules.partners[module];
          // One without a symbol is named after its module.
          absl::StrReplaceAll(
              {{run.modules[module].name + "+0x", merged_.modules[function.module].name + "+0x"}},
              &function.name);
        }
        function.file = Mapped(files, function.file);
        return function;
      },
      [&](const Function& f) {
        return maps.is_rebuilt ? std::tuple(f.name, f.module, kNoId, std::int64_t{0})
                               : std::tuple(f.name, f.module, f.file, f.line);
      });
}

// A location names its loop and a loop its location, so new locations get their loops last.
Ids CatalogUnion::AddLocations(const Catalog& run, const Ids& files, const Ids& functions) {
  LoopRows& rows = merged_.loop_rows;
  const std::size_t old_loops = rows.loops.size();
  Ids locations = Unite(
      merged_.locations, run.locations,
      [&](const Location& l, const Ids&) {
        return Location{functions[l.function], Mapped(files, l.file), l.line, l.address, l.inlined};
      },
      [](const Location& l) {
        return std::tuple(l.function, l.file, l.line, l.address, l.inlined);
      });
  const Ids loops = Unite(
      rows.loops, run.loop_rows.loops,
      [&](Loop loop, const Ids& before) {
        loop.parent = Mapped(before, loop.parent);
        loop.location = locations[loop.location];
        return loop;
      },
      [](const Loop& loop) { return std::pair(loop.location, loop.address); });
  for (Id id = 0; id < locations.size(); ++id) {
    Id& loop = merged_.locations[locations[id]].loop;
    if (loop == kNoId) loop = Mapped(loops, run.locations[id].loop);
  }
  for (Access access : run.loop_rows.accesses) {
    access.loop = loops[access.loop];
    access.file = Mapped(files, access.file);
    if (access.loop >= old_loops) rows.accesses.push_back(access);
  }
  return locations;
}

// A name gets a suffix in brackets only in a run that met another bucket of that name.
void CatalogUnion::AddBuckets(const Catalog& run, const Ids& files, IdMaps& maps) {
  maps.buckets = Unite(
      merged_.buckets, run.buckets,
      [&](Bucket bucket, const Ids&) {
        bucket.file = Mapped(files, bucket.file);
        return bucket;
      },
      [&](const Bucket& b) {
        return maps.is_rebuilt || b.site.empty()
                   ? std::tuple(b.kind, b.name, std::string())
                   : std::tuple(b.kind, b.name.substr(0, b.name.find(" (")), b.site);
      });
  maps.fields = Unite(
      merged_.fields, run.fields,
      [&](Field field, const Ids&) {
        field.bucket = maps.buckets[field.bucket];
        return field;
      },
      [](const Field& f) { return std::tuple(f.bucket, f.name, f.type, f.offset); });
}

IdMaps CatalogUnion::Add(const Catalog& run) {
  IdMaps maps{.threads = MatchThreads(run)};
  const Ids files = Unite(merged_.files, run.files);
  const Ids locations = AddLocations(run, files, AddFunctions(run, files, maps));
  maps.paths = Unite(
      merged_.paths, run.paths,
      [&](const Path& path, const Ids& before) {
        return Path{Mapped(before, path.parent), locations[path.location]};
      },
      [](const Path& path) { return std::pair(path.parent, path.location); });
  AddBuckets(run, files, maps);
  maps.regions = Unite(
      merged_.regions, run.regions,
      [](const Region& region, const Ids& before) {
        return Region{Mapped(before, region.parent), region.name};
      },
      [](const Region& region) { return std::pair(region.parent, region.name); });
  return maps;
}

}  // namespace stallprof::profile
