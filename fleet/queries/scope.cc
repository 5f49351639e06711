#include "fleet/queries/scope.h"

#include <absl/time/time.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <set>

#include "events/spelling.h"

namespace stallprof::fleet {
namespace {

// ClickHouse takes a query of up to 256 KiB.
constexpr std::size_t kLongestConditions = 240'000;

}  // namespace

std::string TimeText(std::int64_t time) {
  return absl::FormatTime("%Y-%m-%d %H:%M", absl::FromUnixSeconds(time), absl::LocalTimeZone());
}

void AddWeights(std::string_view sums, Weights& weights) {
  const auto arrays = ArraysIn(sums);
  if (arrays.size() != 2 || arrays[0].size() != arrays[1].size()) return;
  for (std::size_t i = 0; i < arrays[0].size(); ++i) weights[arrays[0][i]] += arrays[1][i];
}

absl::StatusOr<std::vector<bool>> MatchNames(const std::string& what,
                                             const std::vector<std::string>& patterns,
                                             const std::vector<std::string>& names) {
  std::vector<bool> marks(names.size());
  for (const std::string& pattern : patterns) {
    // Job 12 is not job 4120.
    const bool is_number = pattern.find_first_not_of("0123456789") == std::string::npos;
    if (events::MarkMatches(pattern, names, !is_number, marks)) continue;
    return absl::NotFoundError(fmt::format(
        "no {} in this selection matches '{}'.\n{}", what, pattern,
        events::NearestOr(
            pattern, names,
            fmt::format("See them with `stallprof fleet top --by {}`, or widen --from.", what))));
  }
  return marks;
}

absl::StatusOr<Scope> Scope::Make(Store& store, const std::string& name,
                                  const FleetFilter& filter) {
  const absl::StatusOr<Marks> marks = ReadMarks(store);
  if (absl::IsNotFound(marks.status())) {
    return absl::NotFoundError(fmt::format(
        "there is no store of stallprof's at {}{}.\nStart `stallprof agent` with the same --store.",
        name, IsUrl(name) ? ", or a shard lacks its tables" : ""));
  }
  if (!marks.ok()) return marks.status();
  Scope scope(store);
  scope.rolled_ = marks->rolled;
  scope.functions_ = filter.functions;
  scope.until_ = filter.until.value_or(0);
  for (const auto& [table, length] : {std::pair("minutes", kMinute), {"hours", kHour}}) {
    if (scope.until_ != 0 || filter.until) break;
    const absl::StatusOr<Rows> newest = store.Query(
        fmt::format("SELECT max(time) FROM {} WHERE time < {}", table, UnixSeconds() + kHour));
    if (!newest.ok()) return newest.status();
    const std::int64_t time = newest->empty() ? 0 : NumberOf(newest->front()[0]);
    if (time > 0 && (length == kHour || time >= marks->rolled)) scope.until_ = time + length;
  }
  scope.from_ = std::max<std::int64_t>(filter.from.value_or(scope.until_ - kDay), 0);
  scope.until_ = std::max(scope.until_, scope.from_);
  const auto step = [&](std::int64_t time) { return time < marks->rolled ? kHour : kMinute; };
  scope.from_ -= scope.from_ % step(scope.from_);
  scope.until_ += (step(scope.until_) - scope.until_ % step(scope.until_)) % step(scope.until_);
  if (scope.from_ < marks->rolled && filter.from) {
    scope.notes_.push_back(
        fmt::format("Before {} the store has whole hours, not minutes.", TimeText(marks->rolled)));
  }
  absl::Status status = scope.Narrow("job", filter.jobs);
  if (status.ok()) status = scope.Narrow("user", filter.users);
  if (status.ok()) status = scope.Narrow("binary", filter.binaries);
  if (status.ok()) status = scope.Narrow("host", filter.hosts);
  if (!status.ok()) return status;
  return scope;
}

absl::Status Scope::Narrow(const std::string& column, const std::vector<std::string>& patterns) {
  if (patterns.empty()) return absl::OkStatus();
  const absl::StatusOr<Rows> rows = Sum({column}, {"count(*)"});
  if (!rows.ok()) return rows.status();
  std::set<std::string> distinct;
  for (const Row& row : *rows) distinct.insert(row[0]);
  const std::vector names(distinct.begin(), distinct.end());
  const absl::StatusOr<std::vector<bool>> marks = MatchNames(column, patterns, names);
  if (!marks.ok()) return marks.status();
  const bool lists_matches = 2 * std::ranges::count(*marks, true) <= std::ssize(names);
  std::vector<std::string> listed;
  for (std::size_t i = 0; i < names.size(); ++i) {
    if ((*marks)[i] == lists_matches) listed.push_back(SqlText(names[i]));
  }
  if (listed.empty()) return absl::OkStatus();
  conditions_ +=
      fmt::format(" AND {} {}IN ({})", column, lists_matches ? "" : "NOT ", fmt::join(listed, ","));
  if (conditions_.size() <= kLongestConditions) return absl::OkStatus();
  return absl::OutOfRangeError(
      fmt::format("--{} matches {} names, too many for one query.\nChoose fewer.", column,
                  std::ranges::count(*marks, true)));
}

absl::StatusOr<Rows> Scope::Sum(const std::vector<std::string>& keys,
                                const std::vector<std::string>& sums) const {
  std::vector<std::string> columns = keys;
  columns.insert(columns.end(), sums.begin(), sums.end());
  Rows all;
  for (const auto& [table, from, until] : {std::tuple("hours", from_, std::min(until_, rolled_)),
                                           {"minutes", std::max(from_, rolled_), until_}}) {
    if (from >= until) continue;
    absl::StatusOr<Rows> rows = store_->Query(fmt::format(
        "SELECT {} FROM {} FINAL WHERE time >= {} AND time < {}{}{}{}", fmt::join(columns, ", "),
        table, from, until, conditions_, keys.empty() ? "" : " GROUP BY ", fmt::join(keys, ", ")));
    if (!rows.ok()) return rows;
    for (Row& row : *rows) {
      if (row.size() != columns.size()) {
        return absl::DataLossError(
            "the store's answer has the wrong form.\nCheck that --store names ClickHouse.");
      }
      all.push_back(std::move(row));
    }
  }
  return all;
}

absl::StatusOr<absl::flat_hash_map<std::int64_t, std::vector<std::int64_t>>> Scope::Stacks(
    const Weights& wanted) const {
  const absl::StatusOr<Rows> rows = LookUp(*store_, StacksTable(), "hash, frames", wanted);
  if (!rows.ok()) return rows.status();
  absl::flat_hash_map<std::int64_t, std::vector<std::int64_t>> stacks;
  for (const Row& row : *rows) {
    auto frames = ArraysIn(row.back());
    if (!frames.empty() && !frames[0].empty()) stacks[NumberOf(row[0])] = std::move(frames[0]);
  }
  return stacks;
}

absl::StatusOr<absl::flat_hash_map<std::int64_t, Row>> Scope::Functions(
    const Weights& wanted) const {
  const absl::StatusOr<Rows> rows = LookUp(*store_, FunctionsTable(), "hash, name, module", wanted);
  if (!rows.ok()) return rows.status();
  absl::flat_hash_map<std::int64_t, Row> functions;
  for (const Row& row : *rows) {
    if (row.size() == 3) functions[NumberOf(row[0])] = {row[1], row[2]};
  }
  return functions;
}

}  // namespace stallprof::fleet
