// Writes a profile into an empty database: samples as they come, and the rest at the end.
#pragma once

#include <absl/status/status.h>

#include <optional>
#include <span>
#include <vector>

#include "profile/call_rows.h"
#include "profile/database.h"
#include "profile/field_totals.h"
#include "profile/model.h"
#include "profile/sql_lists.h"

namespace stallprof::profile {

// Samples that are compressed and added up, which any thread can do, and wait to be written.
class PackedSamples {
 public:
  // Both lists are in order of time.
  void Add(Id thread, std::span<const Sample> samples);
  void Add(Id thread, std::span<const Interval> intervals);

  struct Block {
    Id thread;
    std::int64_t first_ns;
    std::int64_t last_ns;
    std::int64_t rows;
    Blob data;
  };

 private:
  friend class ProfileWriter;

  std::vector<Block> samples_;
  std::vector<Block> contended_;
  std::vector<Block> intervals_;
  Totals totals_;
  FieldTotals field_totals_;
};

void AddBlocks(Appender& table, std::span<const PackedSamples::Block> blocks);

void WriteCallLists(Database& database, const CallLists& lists);

class ProfileWriter {
 public:
  explicit ProfileWriter(Database& database);

  void Add(const PackedSamples& packed);
  void AddPoint(Id thread, std::int64_t time_ns, const std::string& name, double value);
  void AddHeapSite(const HeapSite& site);
  void AddRepeat(const Blob& image) { repeats_.Add(image); }
  absl::Status Finish(const Catalog& catalog);

 private:
  Database& database_;
  Appender samples_;
  Appender contended_;
  Appender intervals_;
  Appender points_;
  Appender heap_sites_;
  Appender repeats_;
  Totals totals_;
  FieldTotals field_totals_;
};

}  // namespace stallprof::profile
