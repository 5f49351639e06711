#include "profile/merge/calls.h"

#include <map>

#include "profile/call_reader.h"
#include "profile/merge/unite.h"
#include "profile/writer.h"
#include "recording/call_records.h"

namespace stallprof::profile {
namespace {

class CallAverager {
 public:
  absl::Status Add(const MergedPart& repeat) {
    const absl::StatusOr<CallLists> own = ReadCallLists(repeat.profile);
    if (!own.ok()) return own.status();
    if (lists_.kinds.empty()) lists_.kinds = own->kinds;
    if (repeats_++ == 0) lists_.topologies = own->topologies;
    const std::vector<Id> objects = Unite(lists_.objects, own->objects);
    const std::vector<Id> sites = Unite(
        lists_.sites, own->sites,
        [&](CallSite site, const std::vector<Id>&) {
          site.path = repeat.maps.paths[site.path];
          return site;
        },
        [](const CallSite& s) { return std::tuple(s.kind_id, s.name, s.path, s.nested); });
    for (const CallTime& time : own->times) {
      const Id thread = repeat.maps.threads[time.thread];
      CallTime& sum = times_[{thread, time.kind_id}];
      sum = {thread, time.kind_id, sum.calls + time.calls, sum.ns + time.ns};
    }
    // Each process numbers its OpenMP regions as it meets them. Here they go by their sites.
    std::map<std::pair<Id, std::int64_t>, std::int64_t> openings;
    const auto opening = [&](const CallRow& row) -> std::int64_t& {
      const Id process = repeat.catalog().threads[row.thread].process;
      return openings[{process, row.group / recording::kTeamNumbers}];
    };
    absl::Status status = ForEachCallRow(repeat.profile, *own, [&](const CallRow& row) {
      if (own->sites[row.site].kind() != recording::CallKind::kParallelRegion) return;
      opening(row) = (std::int64_t{sites[row.site]} + 1) * recording::kTeamNumbers;
    });
    status.Update(ForEachCallRow(repeat.profile, *own, [&](CallRow row) {
      if (recording::IsOpenMp(own->sites[row.site].kind())) {
        row.group = opening(row) + row.group % recording::kTeamNumbers;
      }
      row.thread = repeat.maps.threads[row.thread];
      row.site = sites[row.site];
      row.object = Mapped(objects, row.object);
      AddRow(row);
    }));
    return status;
  }

  void Write(Database& database) {
    for (auto& [key, time] : times_) {
      for (std::int64_t* sum : {&time.calls, &time.ns}) Divide(*sum, repeats_);
      lists_.times.push_back(time);
    }
    WriteCallLists(database, lists_);
    Appender rows(database, kCallRowsTable);
    for (auto& [key, row] : rows_) {
      for (const auto sum : kSums) Divide(row.*sum, repeats_);
      rows.AddFields(kCallRowFields(row));
    }
    for (const TableSchema& table : {kLoadsTable, kTraceBlocksTable}) Appender(database, table);
  }

 private:
  static constexpr std::array kSums = {&CallRow::calls, &CallRow::ns, &CallRow::transfers,
                                       &CallRow::bytes};

  void AddRow(const CallRow& row) {
    const auto [known, is_new] =
        rows_.try_emplace({row.thread, row.site, row.object, row.peer.value_or(-1), row.group,
                           row.direction_id, row.up_to_bytes, row.unfinished ? 1 : 0},
                          row);
    if (is_new) return;
    for (const auto sum : kSums) known->second.*sum += row.*sum;
  }

  std::int64_t repeats_ = 0;
  CallLists lists_;
  std::map<std::pair<Id, std::int64_t>, CallTime> times_;
  std::map<std::array<std::int64_t, 8>, CallRow> rows_;
};

}  // namespace

absl::Status CopyCalls(const Profile& first, Database& merged) {
  const absl::StatusOr<CallLists> lists = ReadCallLists(first);
  if (!lists.ok()) return lists.status();
  WriteCallLists(merged, *lists);
  for (const TableSchema& table : {kCallRowsTable, kLoadsTable, kTraceBlocksTable}) {
    Appender copy(merged, table);
    if (first.schema() >= table.since) copy.AddAll(first.database(), table);
  }
  return first.ReadStatus();
}

void WriteNoCalls(Database& database) { CallAverager().Write(database); }

absl::Status AverageCalls(std::span<const MergedPart> repeats, Database& merged) {
  CallAverager averager;
  for (const MergedPart& repeat : repeats) {
    if (absl::Status added = averager.Add(repeat); !added.ok()) return added;
  }
  averager.Write(merged);
  return absl::OkStatus();
}

}  // namespace stallprof::profile
