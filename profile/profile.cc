#include "profile/profile.h"

#include <fmt/format.h>

#include <algorithm>

#include "profile/sample_codec.h"
#include "profile/schema.h"
#include "profile/sql_lists.h"
#include "profile/workers.h"

namespace stallprof::profile {
namespace {

struct StoredBlock {
  std::int64_t id = 0;
  std::int64_t thread = 0;
  std::int64_t rows = 0;
};

// Threads pay only if there is much to unpack, in blocks that are worth their turns.
std::size_t WorkersFor(const std::vector<StoredBlock>& blocks) {
  double rows = 0;
  for (const StoredBlock& block : blocks) rows += static_cast<double>(block.rows);
  return rows < 2e5 || rows < 500 * static_cast<double>(blocks.size()) ? 1 : WorkerCount();
}

}  // namespace

absl::Status Profile::Damaged(const std::string& cause) const {
  return absl::DataLossError(
      fmt::format("{} is not a whole stallprof profile: {}.\nIf the run's recordings are beside "
                  "it, delete it and name their directory, so that it is built again.",
                  name_, cause));
}

absl::StatusOr<Profile> Profile::Load(std::unique_ptr<Database> database, const std::string& name) {
  Profile profile;
  profile.name_ = name;
  const bool is_ours = database->Number("PRAGMA application_id") == kApplicationId;
  const std::int64_t version = database->Number("PRAGMA user_version");
  profile.schema_ = version;
  if (is_ours && version > kSchemaVersion) {
    return absl::FailedPreconditionError(
        fmt::format("{} has schema {}, and this stallprof reads up to {}.\nOpen it with a newer "
                    "stallprof.",
                    name, version, kSchemaVersion));
  }
  std::vector<Run> runs;
  bool sound = is_ours && ReadList(*database, kRunTable, runs, RunFields<Run>) &&
               runs.size() == 1 && ReadList(*database, kTotalsTable, profile.totals_, kTotalFields);
  if (sound) profile.catalog_.run = runs[0];
  ForEachList(profile.catalog_, [&](const TableSchema& table, auto& rows, auto fields) {
    sound = sound && (version < table.since || ReadList(*database, table, rows, fields));
  });
  if (!database->status().ok()) return profile.Damaged(std::string(database->status().message()));
  if (!is_ours) return profile.Damaged("it is some other file");
  if (!sound || !profile.IsSound() || !profile.CountsAreSound())
    return profile.Damaged("its tables do not agree");
  profile.database_ = std::move(database);
  return profile;
}

bool Profile::Holds(std::int64_t event, std::int64_t path, std::int64_t bucket) const {
  return IsIn(event, catalog_.events) && IsIn(path, catalog_.paths) &&
         IsIn(bucket, catalog_.buckets);
}

bool Profile::IsSound() const {
  using std::ranges::all_of;
  const Catalog& c = catalog_;
  Id id = 0;
  return !c.events.empty() && c.buckets.size() >= kFixedBucketCount && c.loop_rows.AgreesWith(c) &&
         c.usage_rows.AgreesWith(c) &&
         all_of(c.threads, [&](const Thread& t) { return IsIn(t.process, c.processes); }) &&
         all_of(c.functions,
                [&](const Function& f) {
                  return IsInOrNone(f.module, c.modules) && IsInOrNone(f.file, c.files);
                }) &&
         all_of(c.locations,
                [&](const Location& l) {
                  return IsIn(l.function, c.functions) && IsInOrNone(l.file, c.files);
                }) &&
         all_of(c.paths,
                [&](const Path& p) {
                  return (p.parent < id++ || p.parent == kNoId) && IsIn(p.location, c.locations);
                }) &&
         all_of(c.buckets, [&](const Bucket& b) { return IsInOrNone(b.file, c.files); }) &&
         all_of(c.fields, [&](const Field& f) { return IsIn(f.bucket, c.buckets); }) &&
         all_of(totals_, [&](const Total& t) {
           return Holds(t.event, t.path, t.bucket) && IsIn(t.level, events::kLevelNames);
         });
}

bool Profile::CountsAreSound() const {
  using std::ranges::all_of;
  const Catalog& c = catalog_;
  Id id = 0;
  return std::ranges::is_sorted(c.counters, {}, &Counter::group) &&
         all_of(c.regions, [&](const Region& r) { return r.parent < id++ || r.parent == kNoId; }) &&
         all_of(c.region_times,
                [&](const RegionTime& r) {
                  return IsIn(r.thread, c.threads) && IsIn(r.region, c.regions);
                }) &&
         all_of(c.counts, [&](const Count& count) {
           return IsIn(count.thread, c.threads) && IsInOrNone(count.region, c.regions) &&
                  IsIn(count.counter, c.counters);
         });
}

bool Profile::Holds(const Sample& sample) const {
  return Holds(sample.event, sample.path, sample.bucket) &&
         (sample.field == -1 || IsIn(sample.field, catalog_.fields)) &&
         (sample.region == -1 || IsIn(sample.region, catalog_.regions));
}

bool Profile::Holds(const Interval& interval) const {
  return IsIn(interval.path, catalog_.paths) &&
         (interval.previous_path == -1 || IsIn(interval.previous_path, catalog_.paths)) &&
         IsIn(interval.first_counter, catalog_.counters) &&
         (interval.region == -1 || IsIn(interval.region, catalog_.regions));
}

template <typename Row>
absl::Status Profile::ForEachRow(const char* table, const Window& window,
                                 absl::FunctionRef<void(Id, const Row&)> visit) const {
  Statement select(*database_, fmt::format("SELECT id, thread_id, samples FROM {} "
                                           "WHERE last_ns >= ? AND first_ns < ?",
                                           table));
  select.Bind(window.from_ns, window.until_ns);
  std::vector<StoredBlock> blocks;
  for (StoredBlock block; select.Next(block.id, block.thread, block.rows);) {
    if (!IsIn(block.thread, window.threads)) return Damaged("a block of samples has no thread");
    if (window.threads[block.thread]) blocks.push_back(block);
  }
  std::ranges::stable_sort(blocks, {}, &StoredBlock::thread);
  Statement content(*database_, fmt::format("SELECT data FROM {} WHERE id = ?", table));
  Turns reading;
  Turns visiting;
  bool is_damaged = false;
  RunTasks(blocks.size(), WorkersFor(blocks), [&](std::size_t i) {
    Blob packed;
    reading.Take(i);
    content.Bind(blocks[i].id);
    while (content.Next(packed)) continue;
    reading.Pass(i);
    const std::optional<std::vector<Row>> rows = DecodeSamples<Row>(packed.bytes, blocks[i].rows);
    const bool is_sound =
        rows && std::ranges::all_of(*rows, [this](const Row& row) { return Holds(row); });
    visiting.Take(i);
    is_damaged |= !is_sound;
    for (const Row& row : is_damaged ? std::span<const Row>() : std::span<const Row>(*rows)) {
      if (row.time_ns >= window.from_ns && row.time_ns < window.until_ns) {
        visit(static_cast<Id>(blocks[i].thread), row);
      }
    }
    visiting.Pass(i);
  });
  if (is_damaged && database_->status().ok()) return Damaged("a block of samples is damaged");
  return ReadStatus();
}

absl::Status Profile::ReadStatus() const {
  const absl::Status& status = database_->status();
  return status.ok() ? status : Damaged(std::string(status.message()));
}

bool Profile::has_roll_ups() const { return schema_ >= kFieldTotalsTable.since; }

absl::Status Profile::ForEachFieldTotal(absl::FunctionRef<void(const FieldTotal&)> visit) const {
  Statement select(*database_, SelectAll(kFieldTotalsTable));
  std::int64_t id = 0;
  for (FieldTotal total{}; NextRow(select, id, kFieldTotalFields(total));) {
    if (!Holds(total.event, total.path, total.bucket) ||
        !IsInOrNone(total.field, catalog_.fields)) {
      return Damaged("a field's total is damaged");
    }
    visit(total);
  }
  return ReadStatus();
}

absl::Status Profile::ForEachHeapSite(Id first, Id last,
                                      absl::FunctionRef<void(const HeapSite&)> visit) const {
  if (schema_ < kHeapSitesTable.since) return absl::OkStatus();
  Statement select(
      *database_, fmt::format("SELECT * FROM {} WHERE heap_id BETWEEN ? AND ? ORDER BY heap_id, id",
                              kHeapSitesTable.name));
  select.Bind(first, last);
  std::int64_t id = 0;
  for (HeapSite site; NextRow(select, id, kHeapSiteFields(site));) {
    if (!IsIn(site.heap, catalog_.usage_rows.heaps) || !IsInOrNone(site.bucket, catalog_.buckets) ||
        !IsInOrNone(site.path, catalog_.paths)) {
      return Damaged("a heap's site is damaged");
    }
    visit(site);
  }
  return ReadStatus();
}

absl::Status Profile::ForEachContendedSample(
    const Window& window, absl::FunctionRef<void(Id, const Sample&)> visit) const {
  const TableSchema& table = has_roll_ups() ? kContendedBlocksTable : kSampleBlocksTable;
  return ForEachRow<Sample>(table.name, window, [visit](Id thread, const Sample& sample) {
    if ((sample.flags & Sample::kContended) != 0) visit(thread, sample);
  });
}

absl::Status Profile::ForEachSample(const Window& window,
                                    absl::FunctionRef<void(Id, const Sample&)> visit) const {
  return ForEachRow(kSampleBlocksTable.name, window, visit);
}

absl::Status Profile::ForEachInterval(const Window& window,
                                      absl::FunctionRef<void(Id, const Interval&)> visit) const {
  if (catalog_.counters.empty()) return absl::OkStatus();
  return ForEachRow(kCountBlocksTable.name, window, visit);
}

}  // namespace stallprof::profile
