// The tables of profile.db, each beside the fields that fill it. docs/profile.md explains them.
//
// Users query these and keep the files: add tables, or columns at the end, and never change one.
#pragma once

#include <cstdint>
#include <string>
#include <tuple>

#include "profile/model.h"

namespace stallprof::profile {

constexpr std::int64_t kSchemaVersion = 7;           // PRAGMA user_version
constexpr std::int64_t kApplicationId = 0x53545046;  // "STPF"

constexpr TableSchema kRunTable{
    "run",
    "start_unix_ns INTEGER, wall_ns INTEGER, ranks INTEGER, lost_samples INTEGER, "
    "profiler_ns INTEGER, live INTEGER, recordings TEXT, imported INTEGER, cpu TEXT, "
    "sve_bits INTEGER, threads_per_core INTEGER, why_uncounted TEXT, launcher_ns INTEGER, "
    "estimated_ns INTEGER, budget REAL, traced INTEGER"};

template <typename RunType>
auto RunFields(RunType& run) {
  return std::tie(run.start_unix_ns, run.wall_ns, run.ranks, run.lost_samples, run.profiler_ns,
                  run.live, run.recordings, run.imported, run.cpu, run.sve_bits,
                  run.threads_per_core, run.why_uncounted, run.launcher_ns, run.estimated_ns,
                  run.budget, run.traced);
}

constexpr TableSchema kTotalsTable{
    "totals",
    "event_id INTEGER, path_id INTEGER, bucket_id INTEGER, samples INTEGER, "
    "complete_samples INTEGER, weight INTEGER, weight_squares REAL, stall_weight REAL, "
    "estimated_weight INTEGER, latency REAL, level INTEGER, latency_squares REAL, "
    "tlb_weight INTEGER, tlb_miss_weight INTEGER"};

constexpr auto kTotalFields = [](auto& total) {
  auto& tally = total.tally;
  return std::tie(total.event, total.path, total.bucket, tally.samples, tally.complete_samples,
                  tally.weight, tally.weight_squares, tally.stall_weight, tally.estimated_weight,
                  tally.latency, total.level, tally.latency_squares, tally.tlb_weight,
                  tally.tlb_miss_weight);
};

constexpr TableSchema kFieldTotalsTable{
    "field_totals",
    "event_id INTEGER, path_id INTEGER, bucket_id INTEGER, field_id INTEGER, samples INTEGER, "
    "weight INTEGER, stall_weight REAL, estimated_weight INTEGER, latency REAL, line_use REAL, "
    "line_weight REAL",
    4};

constexpr auto kFieldTotalFields = [](auto& total) {
  auto& tally = total.sums.tally;
  return std::tie(total.event, total.path, total.bucket, total.field, tally.samples, tally.weight,
                  tally.stall_weight, tally.estimated_weight, tally.latency, total.sums.line_use,
                  total.sums.line_weight);
};

constexpr TableSchema kSampleBlocksTable{
    "sample_blocks",
    "thread_id INTEGER, first_ns INTEGER, last_ns INTEGER, samples INTEGER, data BLOB"};

constexpr TableSchema kContendedBlocksTable{"contended_blocks", kSampleBlocksTable.columns, 4};

constexpr TableSchema kCountBlocksTable{"count_blocks", kSampleBlocksTable.columns, 2};

constexpr TableSchema kPointsTable{"points",
                                   "thread_id INTEGER, time_ns INTEGER, name TEXT, value REAL", 2};

constexpr TableSchema kRepeatsTable{"repeats", "data BLOB", 6};

// Calls visit(schema, rows, fields) for each list of a catalog, where fields(row) ties a row's
// members in the order of the columns.
template <typename CatalogType, typename Visit>
void ForEachList(CatalogType& catalog, Visit visit) {
  const auto text = [](auto& row) { return std::tie(row); };
  visit({"arguments", "value TEXT"}, catalog.run.command, text);
  visit({"notes", "text TEXT"}, catalog.notes, text);
  visit({"files", "path TEXT"}, catalog.files, text);
  visit({"events",
         "name TEXT, source TEXT, counts_time INTEGER, sees_kernel INTEGER, period INTEGER, "
         "description TEXT, is_partial INTEGER"},
        catalog.events, [](auto& e) {
          return std::tie(e.name, e.source, e.counts_time, e.sees_kernel, e.period, e.description,
                          e.is_partial);
        });
  visit({"processes", "host TEXT, rank INTEGER, pid INTEGER, exec_number INTEGER, program TEXT"},
        catalog.processes,
        [](auto& p) { return std::tie(p.host, p.rank, p.pid, p.exec_number, p.program); });
  visit({"threads",
         "process_id INTEGER, tid INTEGER, name TEXT, start_ns INTEGER, end_ns INTEGER, "
         "user_ns INTEGER, kernel_ns INTEGER, paused_ns INTEGER, paused_cpu_ns INTEGER, "
         "queued_ns INTEGER"},
        catalog.threads, [](auto& t) {
          return std::tie(t.process, t.tid, t.name, t.start_ns, t.end_ns, t.user_ns, t.kernel_ns,
                          t.paused_ns, t.paused_cpu_ns, t.queued_ns);
        });
  visit({"modules", "name TEXT, path TEXT, build_id TEXT"}, catalog.modules,
        [](auto& m) { return std::tie(m.name, m.path, m.build_id); });
  visit({"functions", "name TEXT, module_id INTEGER, file_id INTEGER, line INTEGER"},
        catalog.functions, [](auto& f) { return std::tie(f.name, f.module, f.file, f.line); });
  visit({"locations",
         "function_id INTEGER, file_id INTEGER, line INTEGER, address INTEGER, inlined INTEGER, "
         "loop_id INTEGER"},
        catalog.locations,
        [](auto& l) { return std::tie(l.function, l.file, l.line, l.address, l.inlined, l.loop); });
  visit({"paths", "parent_id INTEGER, location_id INTEGER"}, catalog.paths,
        [](auto& p) { return std::tie(p.parent, p.location); });
  visit({"buckets",
         "name TEXT, kind TEXT, site TEXT, file_id INTEGER, line INTEGER, bytes INTEGER, "
         "blocks INTEGER, size_is_estimated INTEGER, uncertain INTEGER, variable TEXT"},
        catalog.buckets, [](auto& b) {
          return std::tie(b.name, b.kind, b.site, b.file, b.line, b.bytes, b.blocks,
                          b.size_is_estimated, b.uncertain, b.variable);
        });
  visit({"fields",
         "bucket_id INTEGER, name TEXT, type TEXT, offset INTEGER, bytes INTEGER, "
         "element_bytes INTEGER",
         3},
        catalog.fields, [](auto& f) {
          return std::tie(f.bucket, f.name, f.type, f.offset, f.bytes, f.element_bytes);
        });
  visit({"counters", "group_number INTEGER, name TEXT, source TEXT, run_number INTEGER", 2},
        catalog.counters, [](auto& c) { return std::tie(c.group, c.name, c.source, c.run); });
  visit({"counts",
         "thread_id INTEGER, region_id INTEGER, counter_id INTEGER, value INTEGER, "
         "enabled_ns INTEGER, running_ns INTEGER",
         2},
        catalog.counts, [](auto& c) {
          return std::tie(c.thread, c.region, c.counter, c.value, c.enabled_ns, c.running_ns);
        });
  visit({"metrics", "name TEXT, formula TEXT, unit TEXT, reason TEXT", 2}, catalog.metrics,
        [](auto& m) { return std::tie(m.name, m.formula, m.unit, m.reason); });
  visit({"regions", "parent_id INTEGER, name TEXT", 2}, catalog.regions,
        [](auto& r) { return std::tie(r.parent, r.name); });
  visit({"region_times",
         "thread_id INTEGER, region_id INTEGER, count INTEGER, wall_ns INTEGER, cpu_ns INTEGER", 2},
        catalog.region_times,
        [](auto& r) { return std::tie(r.thread, r.region, r.count, r.wall_ns, r.cpu_ns); });
  visit({"merged_runs", "name TEXT, command TEXT, start_unix_ns INTEGER, wall_ns INTEGER", 6},
        catalog.merged_runs,
        [](auto& r) { return std::tie(r.name, r.command, r.start_unix_ns, r.wall_ns); });
  visit(
      {"call_counts",
       "rank INTEGER, function TEXT, module TEXT, count INTEGER, is_throttled INTEGER, source TEXT",
       7},
      catalog.call_counts, [](auto& c) {
        return std::tie(c.rank, c.function, c.module, c.count, c.is_throttled, c.source);
      });
  LoopRows::ForEach(catalog.loop_rows, visit);
  UsageRows::ForEach(catalog.usage_rows, visit);
}

}  // namespace stallprof::profile
