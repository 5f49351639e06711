#include <absl/container/btree_map.h>

#include <algorithm>

#include "analysis/counts.h"
#include "analysis/mpi_sites.h"
#include "analysis/views.h"

namespace stallprof::analysis {
namespace {

using recording::CallKind;
using recording::Direction;
using Type = Column::Type;

constexpr const char* kClassNote =
    "Classes are as observed in this run: static if the partners follow from the world "
    "communicator, dynamically analysable if each rank kept its own, and dynamic if they changed.";

std::string KindName(CallKind kind) {
  return recording::kCallKindNames[static_cast<std::size_t>(kind)];
}

// Sorts the rows by a column of counts, and adds the notes that all these views have.
Table Finish(Table table, const Calls& calls, const char* sorted_by = nullptr) {
  if (sorted_by != nullptr) {
    std::ranges::stable_sort(
        table.rows, std::greater(),
        [at = *table.IndexOf(sorted_by)](auto& row) { return std::get<std::int64_t>(row[at]); });
  }
  if (std::ranges::none_of(calls.lists().sites, recording::IsMpi, &profile::CallSite::kind)) {
    table.notes = {"No MPI calls were counted. Launch as in `mpirun -n 4 stallprof run ./app`."};
  }
  std::ranges::copy(calls.Notes(), std::back_inserter(table.notes));
  return table;
}

}  // namespace

Table MpiView(const Selection& selection) {
  const Calls calls(selection);
  Table table{{{"call", Type::kText},
               {"count", Type::kCount},
               {"bytes", Type::kBytes},
               {"seconds", Type::kSeconds},
               {"longest_seconds", Type::kSeconds, false},
               {"class", Type::kText},
               {"site", Type::kText},
               {"kind", Type::kText, false},
               {"ranks", Type::kCount, false},
               {"bytes_sent", Type::kBytes, false},
               {"bytes_received", Type::kBytes, false},
               {"file", Type::kFile, false},
               {"line", Type::kCount, false}},
              {},
              {kClassNote}};
  for (const MpiSite& site : MpiSites(selection, calls)) {
    const profile::Location& location = selection.profile().LocationOf(site.path);
    table.rows.push_back({site.call, site.calls, site.bytes(), Seconds(site.ns),
                          Seconds(site.longest_ns), OrNull(std::string(site.communication_class)),
                          site.path_text, KindName(site.kind), site.ranks, site.sent.bytes,
                          site.received.bytes, selection.FileCell(location.file),
                          Selection::LineCell(location.line)});
  }
  return Finish(std::move(table), calls);
}

Table MessagesView(const Selection& selection) {
  const Calls calls(selection);
  std::map<std::pair<std::string, std::int64_t>, Traffic> by_size;
  for (const MpiSite& site : MpiSites(selection, calls)) {
    for (const auto& [size, traffic] : site.by_size) by_size[{site.call, size}] += traffic;
  }
  Table table{{{"call", Type::kText},
               {"up_to_bytes", Type::kCount},
               {"count", Type::kCount},
               {"bytes", Type::kBytes},
               {"seconds", Type::kSeconds}}};
  for (const auto& [key, traffic] : by_size) {
    table.rows.push_back(
        {key.first, key.second, traffic.transfers, traffic.bytes, Seconds(traffic.ns)});
  }
  return Finish(std::move(table), calls, "bytes");
}

Table MatrixView(const Selection& selection) {
  struct Pair {
    Traffic messages;
    Traffic one_sided;
  };
  const profile::Catalog& catalog = selection.catalog();
  const Calls calls(selection);
  absl::btree_map<std::pair<std::int64_t, std::int64_t>, Pair> pairs;
  bool has_one_sided = false;
  calls.ForEach([&](const profile::CallRow& row, const profile::CallSite& site) {
    if (!row.peer || row.transfers == 0) return;
    const std::int64_t rank =
        catalog.processes[catalog.threads[row.thread].process].rank.value_or(0);
    const bool is_out = row.direction() == Direction::kOut;
    if (site.kind() == CallKind::kPointToPoint && is_out) {
      pairs[{rank, *row.peer}].messages += {row.transfers, row.bytes};
    } else if (site.kind() == CallKind::kOneSided) {
      has_one_sided = true;
      pairs[is_out ? std::pair(rank, *row.peer) : std::pair(*row.peer, rank)].one_sided +=
          {row.transfers, row.bytes};
    }
  });
  Table table{{{"from_rank", Type::kCount},
               {"to_rank", Type::kCount},
               {"count", Type::kCount},
               {"bytes", Type::kBytes},
               {"one_sided_count", Type::kCount, has_one_sided},
               {"one_sided_bytes", Type::kBytes, has_one_sided}}};
  for (const auto& [ranks, pair] : pairs) {
    table.rows.push_back({ranks.first, ranks.second, pair.messages.transfers, pair.messages.bytes,
                          pair.one_sided.transfers, pair.one_sided.bytes});
  }
  return Finish(std::move(table), calls, "bytes");
}

Table ClassesView(const Selection& selection) {
  struct Sum {
    std::int64_t sites = 0;
    std::int64_t calls = 0;
    std::int64_t bytes = 0;
    std::int64_t ns = 0;
  };
  const Calls calls(selection);
  std::map<std::pair<CallKind, std::string_view>, Sum> by_class;
  for (const MpiSite& site : MpiSites(selection, calls)) {
    if (site.communication_class.empty()) continue;
    Sum& sum = by_class[{site.kind, site.communication_class}];
    sum = {sum.sites + 1, sum.calls + site.calls,
           sum.bytes + (site.kind == CallKind::kPointToPoint ? site.sent.bytes : site.bytes()),
           sum.ns + site.ns};
  }
  Table table{{{"kind", Type::kText},
               {"class", Type::kText},
               {"sites", Type::kCount},
               {"count", Type::kCount},
               {"bytes", Type::kBytes},
               {"seconds", Type::kSeconds}},
              {},
              {kClassNote, "A message's bytes count once, in the class of its send."}};
  for (const auto& [key, sum] : by_class) {
    table.rows.push_back({KindName(key.first), std::string(key.second), sum.sites, sum.calls,
                          sum.bytes, Seconds(sum.ns)});
  }
  return Finish(std::move(table), calls, "bytes");
}

}  // namespace stallprof::analysis
