#include "fleet/store/delivery.h"

#include <fmt/format.h>

namespace stallprof::fleet {
namespace {

constexpr std::size_t kMostRemembered = 400'000;
// No day is closed until a day after its end, so younger rows need no look at the marks.
constexpr std::int64_t kSurelyOpen = kDay / 2;

std::int64_t StartOfDay(std::int64_t time) { return std::max<std::int64_t>(time, 0) / kDay * kDay; }

}  // namespace

absl::Status Delivery::Prepare() {
  if (is_prepared_) return absl::OkStatus();
  absl::Status status = ReadMarks(store_).status();
  if (absl::IsNotFound(status)) {
    sent_.clear();
    status = store_.CreateTables();
    if (status.ok()) status = SetMark(store_, "schema", kStoreSchema);
    if (status.ok()) status = ReadMarks(store_).status();  // Other shards may have a newer one.
  }
  is_prepared_ = status.ok();
  return status;
}

// Those that neither this node nor another has sent today. A lookup costs less than an insert.
absl::StatusOr<Rows> Delivery::Unsent(const StoreTable& table, const Rows& rows, std::int64_t now) {
  Weights wanted;
  for (const Row& row : rows) {
    if (!sent_.contains(NumberOf(row[0]))) wanted[NumberOf(row[0])];
  }
  const absl::StatusOr<Rows> known = LookUp(store_, table, "hash", wanted, StartOfDay(now));
  if (!known.ok()) return known.status();
  for (const Row& row : *known) sent_.insert(NumberOf(row[0]));
  Rows unsent;
  for (const Row& row : rows) {
    if (!sent_.contains(NumberOf(row[0]))) unsent.emplace_back(row).push_back(std::to_string(now));
  }
  return unsent;
}

// Functions go first, so that a stack which is there has them all.
absl::Status Delivery::DeliverNames(const Batch& batch, std::int64_t now) {
  const absl::StatusOr<Rows> stacks = Unsent(StacksTable(), batch.stacks, now);
  if (!stacks.ok() || stacks->empty()) return stacks.status();
  const absl::StatusOr<Rows> functions = Unsent(FunctionsTable(), batch.functions, now);
  absl::Status status = functions.status();
  if (status.ok() && !functions->empty()) status = store_.Insert(FunctionsTable(), *functions);
  if (status.ok()) status = store_.Insert(StacksTable(), *stacks);
  if (!status.ok()) return status;
  for (const Rows* rows : {&*functions, &*stacks}) {
    for (const Row& row : *rows) sent_.insert(NumberOf(row[0]));
  }
  return status;
}

// A day may be closed while its rows are on their way, so the marks are read after the insert. A
// row of a day that is rolled up then goes to `hours`, unless an earlier try got it in there.
absl::Status Delivery::DeliverOld(const Rows& rows) {
  const absl::StatusOr<Marks> marks = ReadMarks(store_);
  if (!marks.ok()) return marks.status();
  Rows late;
  for (const Row& row : rows) {
    const std::int64_t time = NumberOf(row[kTime]);
    if (time >= marks->closed) continue;
    if (time >= marks->rolled) {
      return absl::UnavailableError(
          "the day of a batch is being rolled up.\nIt goes in after that.");
    }
    const absl::StatusOr<Rows> rolled = store_.Query(fmt::format(
        "SELECT batches FROM hours WHERE time = {} AND host = {} AND job = {} AND user = {} AND "
        "binary = {} AND batch = 0",
        time - time % kHour, SqlText(row[kHost]), SqlText(row[kJob]), SqlText(row[kUser]),
        SqlText(row[kBinary])));
    if (!rolled.ok()) return rolled.status();
    const auto holds_it = [&row](const Row& hour) {
      const auto batches = ArraysIn(hour[0]);
      return !batches.empty() && std::ranges::count(batches[0], NumberOf(row[kBatch])) > 0;
    };
    if (std::ranges::none_of(*rolled, holds_it)) late.push_back(row);
  }
  return late.empty() ? absl::OkStatus() : store_.Insert(HoursTable(), late);
}

// Names go first, so that no query meets a hash without one.
absl::Status Delivery::Deliver(const Batch& batch, std::int64_t now) {
  if (std::exchange(sent_day_, StartOfDay(now)) != StartOfDay(now) ||
      sent_.size() > kMostRemembered) {
    sent_.clear();
  }
  absl::Status status = Prepare();
  if (status.ok()) status = DeliverNames(batch, now);
  if (status.ok() && !batch.usage.empty()) status = store_.Insert(MinutesTable(), batch.usage);
  const auto is_old = [now](const Row& row) { return NumberOf(row[kTime]) < now - kSurelyOpen; };
  if (status.ok() && std::ranges::any_of(batch.usage, is_old)) status = DeliverOld(batch.usage);
  is_prepared_ = status.ok();  // The store may have been emptied or upgraded.
  return status;
}

absl::Status Delivery::RollUp(std::int64_t from, std::int64_t until) {
  const std::string hour = fmt::format("time - time % {}", kHour);
  const absl::StatusOr<Rows> hours = store_.Query(fmt::format(
      "SELECT DISTINCT {} FROM minutes WHERE time >= {} AND time < {}", hour, from, until));
  if (!hours.ok()) return hours.status();
  std::string sums;
  for (const StoreColumn& column : MinutesTable().columns) {
    if (*column.roll_up != '\0') sums += fmt::format(", {}", column.roll_up);
  }
  for (const Row& row : *hours) {
    const std::int64_t time = NumberOf(row[0]);
    absl::Status status =
        store_.InsertOnShards(HoursTable(), MinutesTable(), [&](const std::string& minutes) {
          return fmt::format(
              "SELECT {0}, host, job, user, binary, 0{1} FROM {2} FINAL WHERE time >= {0} AND time "
              "< {3} "
              "GROUP BY host, job, user, binary",
              time, sums, minutes, time + kHour);
        });
    if (!status.ok()) return status;
  }
  return absl::OkStatus();
}

// Each step can be done again, and queries turn to the hours only once those are whole.
absl::Status Delivery::Age(const Settings& settings, std::int64_t now) {
  if (absl::Status prepared = Prepare(); !prepared.ok()) return prepared;
  // One node whose clock is years ahead must not empty the store.
  const absl::StatusOr<std::int64_t> stores_time = store_.Now(now);
  if (!stores_time.ok()) return stores_time.status();
  now = std::min(now, *stores_time);
  const absl::StatusOr<Marks> marks = ReadMarks(store_);
  if (!marks.ok()) return marks.status();
  const std::int64_t until = std::max(
      StartOfDay(now - std::min(settings.roll_up_after, settings.drop_after)), marks->closed);
  const bool is_being_rolled = marks->closed > marks->rolled && now < marks->closed_at + kHour;
  if (until <= marks->rolled || is_being_rolled) return absl::OkStatus();
  absl::Status status = SetMark(store_, "closed_at", now);
  if (status.ok()) status = SetMark(store_, "closed", until);
  if (status.ok()) status = RollUp(marks->rolled, until);
  if (status.ok()) status = SetMark(store_, "rolled", until);
  const std::int64_t oldest = StartOfDay(now - settings.drop_after);
  if (status.ok()) status = store_.DropBefore(MinutesTable(), until);
  if (status.ok()) status = store_.DropBefore(HoursTable(), oldest);
  if (status.ok()) status = store_.DropBefore(StacksTable(), oldest - kDay);
  if (status.ok()) status = store_.DropBefore(FunctionsTable(), oldest - kDay);
  return status;
}

}  // namespace stallprof::fleet
