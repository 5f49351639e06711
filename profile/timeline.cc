#include "profile/timeline.h"

#include "profile/schema.h"
#include "profile/sql_lists.h"

namespace stallprof::profile {

absl::Status ForEachPoint(const Profile& profile, absl::FunctionRef<void(const Point&)> visit) {
  if (profile.schema() < kPointsTable.since) return absl::OkStatus();
  Statement select(profile.database(), SelectAll(kPointsTable));
  std::int64_t id = 0;
  for (Point point; select.Next(id, point.thread, point.time_ns, point.name, point.value);) {
    if (!IsInOrNone(point.thread, profile.catalog().threads)) {
      return profile.Damaged("a point names no thread");
    }
    visit(point);
  }
  return profile.ReadStatus();
}

absl::Status ForEachLoad(const Profile& profile, absl::FunctionRef<void(const LoadRow&)> visit) {
  if (profile.schema() < kLoadsTable.since) return absl::OkStatus();
  Statement select(profile.database(), SelectAll(kLoadsTable));
  std::int64_t id = 0;
  for (LoadRow row; NextRow(select, id, kLoadFields(row));) {
    if (!IsIn(row.process, profile.catalog().processes)) {
      return profile.Damaged("a row of loads names no process");
    }
    visit(row);
  }
  return profile.ReadStatus();
}

}  // namespace stallprof::profile
