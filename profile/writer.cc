#include "profile/writer.h"

#include <fmt/format.h>

#include <algorithm>

#include "profile/sample_codec.h"
#include "profile/schema.h"

namespace stallprof::profile {
namespace {

// Creates the table, and returns the statement that adds a row to it.
std::string Create(Database& database, const TableSchema& table) {
  database.Execute(
      fmt::format("CREATE TABLE {} (id INTEGER PRIMARY KEY, {})", table.name, table.columns));
  const std::vector<char> places(2 + std::ranges::count(std::string_view(table.columns), ','), '?');
  return fmt::format("INSERT INTO {} VALUES ({})", table.name, fmt::join(places, ", "));
}

template <typename Rows, typename Fields>
void WriteList(Database& database, const TableSchema& table, const Rows& rows, Fields fields) {
  Statement insert(database, Create(database, table));
  std::int64_t id = 0;
  for (const auto& row : rows) {
    std::apply([&](const auto&... values) { insert.Insert(id++, values...); }, fields(row));
  }
}

}  // namespace

ProfileWriter::ProfileWriter(Database& database) : database_(database) {
  database.Execute(
      fmt::format("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; "
                  "PRAGMA application_id = {}; PRAGMA user_version = {}; BEGIN",
                  kApplicationId, kSchemaVersion));
  insert_block_.emplace(database, Create(database, kSampleBlocksTable));
}

void ProfileWriter::AddSamples(Id thread, std::span<const Sample> samples) {
  for (const Sample& sample : samples) {
    totals_[{sample.event, sample.path, sample.bucket}] += Tally::Of(sample);
  }
  while (!samples.empty()) {
    const auto block = samples.first(std::min(samples.size(), kMaxSamplesInBlock));
    insert_block_->Insert(blocks_++, thread, block.front().time_ns, block.back().time_ns,
                          std::int64_t{std::ssize(block)}, Blob{EncodeSamples(block)});
    samples = samples.subspan(block.size());
  }
}

absl::Status ProfileWriter::Finish(const Catalog& catalog) {
  std::vector<Total> totals;
  totals.reserve(totals_.size());
  for (const auto& [key, tally] : totals_) {
    totals.push_back({std::get<0>(key), std::get<1>(key), std::get<2>(key), tally});
  }
  std::ranges::sort(totals, {},
                    [](const Total& t) { return std::tuple(t.event, t.path, t.bucket); });
  WriteList(database_, kTotalsTable, totals, kTotalFields);
  WriteList(database_, kRunTable, std::span(&catalog.run, 1), RunFields<const Run>);
  ForEachList(catalog, [this](const TableSchema& table, const auto& rows, auto fields) {
    WriteList(database_, table, rows, fields);
  });
  database_.Execute("COMMIT");
  return database_.status();
}

}  // namespace stallprof::profile
