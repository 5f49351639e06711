#include "profile/writer.h"

#include <fmt/format.h>

#include <algorithm>

#include "profile/sample_codec.h"
#include "profile/schema.h"

namespace stallprof::profile {
namespace {

Database& Begin(Database& database) {
  database.Execute(
      fmt::format("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; "
                  "PRAGMA application_id = {}; PRAGMA user_version = {}; BEGIN",
                  kApplicationId, kSchemaVersion));
  return database;
}

template <typename Row>
void Pack(Id thread, std::span<const Row> rows, std::vector<PackedSamples::Block>& blocks) {
  while (!rows.empty()) {
    const auto block = rows.first(std::min(rows.size(), kMaxSamplesInBlock));
    blocks.push_back({thread, block.front().time_ns, block.back().time_ns, std::ssize(block),
                      Blob{EncodeSamples(block)}});
    rows = rows.subspan(block.size());
  }
}

}  // namespace

void PackedSamples::Add(Id thread, std::span<const Sample> samples) {
  std::vector<Sample> contended;
  for (const Sample& sample : samples) {
    totals_.Add(sample);
    field_totals_.Add(sample);
    if ((sample.flags & Sample::kContended) != 0) contended.push_back(sample);
  }
  Pack(thread, samples, samples_);
  Pack<Sample>(thread, contended, contended_);
}

void PackedSamples::Add(Id thread, std::span<const Interval> intervals) {
  Pack(thread, intervals, intervals_);
}

void AddBlocks(Appender& table, std::span<const PackedSamples::Block> blocks) {
  for (const PackedSamples::Block& block : blocks) {
    table.Add(block.thread, block.first_ns, block.last_ns, block.rows, block.data);
  }
}

void WriteCallLists(Database& database, const CallLists& lists) {
  CallLists::ForEach(lists, [&database](const TableSchema& table, const auto& rows, auto fields) {
    WriteList(database, table, rows, fields);
  });
}

ProfileWriter::ProfileWriter(Database& database)
    : database_(Begin(database)),
      samples_(database, kSampleBlocksTable),
      contended_(database, kContendedBlocksTable),
      intervals_(database, kCountBlocksTable),
      points_(database, kPointsTable),
      heap_sites_(database, kHeapSitesTable),
      repeats_(database, kRepeatsTable) {
  database.Execute("CREATE INDEX heap_sites_by_heap ON heap_sites (heap_id)");
}

void ProfileWriter::Add(const PackedSamples& packed) {
  AddBlocks(samples_, packed.samples_);
  AddBlocks(contended_, packed.contended_);
  AddBlocks(intervals_, packed.intervals_);
  totals_.Add(packed.totals_);
  field_totals_.Add(packed.field_totals_);
}

void ProfileWriter::AddPoint(Id thread, std::int64_t time_ns, const std::string& name,
                             double value) {
  points_.Add(thread, time_ns, name, value);
}

void ProfileWriter::AddHeapSite(const HeapSite& site) {
  heap_sites_.AddFields(kHeapSiteFields(site));
}

absl::Status ProfileWriter::Finish(const Catalog& catalog) {
  WriteList(database_, kTotalsTable, totals_.Sorted(), kTotalFields);
  WriteList(database_, kFieldTotalsTable, field_totals_.Sorted(catalog), kFieldTotalFields);
  WriteList(database_, kRunTable, std::span(&catalog.run, 1), RunFields<const Run>);
  ForEachList(catalog, [this](const TableSchema& table, const auto& rows, auto fields) {
    WriteList(database_, table, rows, fields);
  });
  database_.Execute("COMMIT");
  return database_.status();
}

}  // namespace stallprof::profile
