#include "profile/call_reader.h"

#include <algorithm>

#include "profile/sql_lists.h"

namespace stallprof::profile {
namespace {

bool AgreesWith(const CallLists& lists, const Catalog& catalog) {
  using std::ranges::all_of;
  const auto has_kind = [](const auto& row) {
    return IsIn(row.kind_id, recording::kCallKindNames);
  };
  const auto has_process = [&](const auto& row) { return IsIn(row.process, catalog.processes); };
  return all_of(lists.sites,
                [&](const CallSite& s) { return has_kind(s) && IsIn(s.path, catalog.paths); }) &&
         all_of(
             lists.times,
             [&](const CallTime& t) { return has_kind(t) && IsIn(t.thread, catalog.threads); }) &&
         all_of(lists.topologies, has_process) && all_of(lists.traces, has_process);
}

}  // namespace

absl::StatusOr<CallLists> ReadCallLists(const Profile& profile) {
  CallLists lists;
  bool sound = true;
  CallLists::ForEach(lists, [&](const TableSchema& table, auto& rows, auto fields) {
    sound = sound &&
            (profile.schema() < table.since || ReadList(profile.database(), table, rows, fields));
  });
  if (absl::Status read = profile.ReadStatus(); !read.ok()) return read;
  if (sound && AgreesWith(lists, profile.catalog())) return lists;
  return profile.Damaged("its tables of calls do not agree");
}

absl::Status ForEachCallRow(const Profile& profile, const CallLists& lists,
                            absl::FunctionRef<void(const CallRow&)> visit) {
  if (lists.sites.empty()) return absl::OkStatus();
  Statement select(profile.database(), SelectAll(kCallRowsTable));
  std::int64_t id = 0;
  for (CallRow row; NextRow(select, id, kCallRowFields(row));) {
    if (!IsIn(row.thread, profile.catalog().threads) || !IsIn(row.site, lists.sites) ||
        !IsInOrNone(row.object, lists.objects)) {
      return profile.Damaged("a row of calls is damaged");
    }
    visit(row);
  }
  return profile.ReadStatus();
}

}  // namespace stallprof::profile
