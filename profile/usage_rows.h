// The tables on how memory was used: the heap and shared cache lines.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

#include "profile/heap_rows.h"
#include "profile/table_schema.h"

namespace stallprof::profile {

// A batch of one process's samples that was searched for lines that threads fight over. What was
// found is in the samples' flags.
struct SharingSearch {
  Id process = 0;
  std::int64_t parallel_samples = 0;  // With an address, while another thread was running.
  std::int64_t contended_samples = 0;
};

#define STALLPROF_HEAP_USE_COLUMNS                                                \
  "tracked INTEGER, allocations REAL, allocations_error REAL, bytes REAL, "       \
  "bytes_error REAL, peak_bytes REAL, peak_bytes_error REAL, leaked_bytes REAL, " \
  "leaked_bytes_error REAL, live TEXT"

// It has rows for each process, so it is read only for a selection of them.
constexpr TableSchema kHeapSitesTable{
    "heap_sites",
    "heap_id INTEGER, bucket_id INTEGER, path_id INTEGER, is_mapping INTEGER, grows INTEGER, "
    "at_peak_bytes REAL, at_peak_bytes_error REAL, late_samples "
    "INTEGER, " STALLPROF_HEAP_USE_COLUMNS,
    3};

constexpr auto kHeapSiteFields = [](auto& s) {
  return std::tuple_cat(std::tie(s.heap, s.bucket, s.path, s.is_mapping, s.grows, s.at_peak.value,
                                 s.at_peak.error, s.late_samples),
                        HeapUse::Fields(s.use));
};

struct UsageRows {
  std::vector<WholeHeap> heaps;
  std::vector<HeapTotal> heap_totals;
  std::vector<SharingSearch> sharing_searches;

  // As ForEachList.
  template <typename Rows, typename Visit>
  static void ForEach(Rows& rows, Visit visit) {
    visit({"heaps",
           "process_id INTEGER, start_ns INTEGER, end_ns INTEGER, lost_records INTEGER, "
           "cut_short INTEGER, unseen_bytes REAL, mapped_bytes REAL, " STALLPROF_HEAP_USE_COLUMNS,
           3},
          rows.heaps, [](auto& h) {
            return std::tuple_cat(std::tie(h.process, h.start_ns, h.end_ns, h.lost_records,
                                           h.cut_short, h.unseen_bytes, h.mapped_bytes),
                                  HeapUse::Fields(h.use));
          });
    visit({"heap_totals",
           "bucket_id INTEGER, path_id INTEGER, is_mapping INTEGER, at_peak_bytes REAL, "
           "at_peak_bytes_error REAL, growing_bytes REAL, growing_bytes_error REAL, "
           "bytes_per_second REAL, late_samples INTEGER, " STALLPROF_HEAP_USE_COLUMNS,
           4},
          rows.heap_totals, [](auto& t) {
            return std::tuple_cat(
                std::tie(t.bucket, t.path, t.is_mapping, t.at_peak.value, t.at_peak.error,
                         t.growing.value, t.growing.error, t.bytes_per_second, t.late_samples),
                HeapUse::Fields(t.use));
          });
    visit({"sharing_searches",
           "process_id INTEGER, parallel_samples INTEGER, contended_samples INTEGER", 3},
          rows.sharing_searches,
          [](auto& s) { return std::tie(s.process, s.parallel_samples, s.contended_samples); });
  }

  template <typename CatalogType>
  bool AgreesWith(const CatalogType& catalog) const {
    using std::ranges::all_of;
    const auto has_process = [&](const auto& row) { return IsIn(row.process, catalog.processes); };
    return all_of(heaps, has_process) && all_of(sharing_searches, has_process) &&
           all_of(heap_totals, [&](const HeapTotal& site) {
             return IsInOrNone(site.bucket, catalog.buckets) &&
                    IsInOrNone(site.path, catalog.paths);
           });
  }
};

#undef STALLPROF_HEAP_USE_COLUMNS

}  // namespace stallprof::profile
