#include "fleet/store/store.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <span>

namespace stallprof::fleet {

absl::StatusOr<Rows> LookUp(Store& store, const StoreTable& table, const char* columns,
                            const Weights& wanted, std::int64_t since) {
  constexpr std::size_t kHashesAtATime = 10'000;  // ClickHouse takes a query of up to 256 KiB.
  std::vector<std::int64_t> hashes;
  hashes.reserve(wanted.size());
  for (const auto& [hash, weight] : wanted) hashes.push_back(hash);
  std::ranges::sort(hashes);
  Rows all;
  for (std::size_t at = 0; at < hashes.size(); at += kHashesAtATime) {
    const auto some = std::span(hashes).subspan(at, std::min(kHashesAtATime, hashes.size() - at));
    absl::StatusOr<Rows> rows =
        store.Query(fmt::format("SELECT DISTINCT {} FROM {} WHERE hash IN ({}) AND seen >= {}",
                                columns, table.name, fmt::join(some, ","), since));
    if (!rows.ok()) return rows;
    std::ranges::move(*rows, std::back_inserter(all));
  }
  return all;
}

absl::StatusOr<Marks> ReadMarks(Store& store) {
  const absl::StatusOr<Rows> rows = store.Query("SELECT name, max(value) FROM marks GROUP BY name");
  if (!rows.ok()) return rows.status();
  const auto value = [&rows](const char* name) {
    const auto row =
        std::ranges::find_if(*rows, [name](const Row& r) { return r.front() == name; });
    return row == rows->end() ? 0 : NumberOf(row->back());
  };
  const Marks marks{value("schema"), value("closed"), value("closed_at"), value("rolled")};
  if (marks.schema == 0) return absl::NotFoundError("it has no tables of stallprof's");
  if (marks.schema <= kStoreSchema) return marks;
  return absl::FailedPreconditionError(fmt::format(
      "the store has schema {}, and this stallprof knows up to {}.\nUse a newer stallprof.",
      marks.schema, kStoreSchema));
}

absl::Status SetMark(Store& store, const char* name, std::int64_t value) {
  return store.Insert(MarksTable(), {{name, std::to_string(value)}});
}

}  // namespace stallprof::fleet
