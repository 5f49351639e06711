// The views of I/O and of waits that are not MPI's or OpenMP's.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>

#include "analysis/calls.h"
#include "analysis/counts.h"
#include "analysis/views.h"

namespace stallprof::analysis {
namespace {

using profile::CallRow;
using profile::CallSite;
using profile::Id;
using profile::kNoId;
using recording::CallKind;
using Type = Column::Type;

// Names sites by their own parts. Equal texts get equal numbers.
class OwnCallers {
 public:
  explicit OwnCallers(const profile::Catalog& catalog) : catalog_(catalog) {}

  Id Of(const CallSite& site) {
    const auto [known, is_new] = by_path_.try_emplace(site.path);
    if (is_new) {
      const auto [named, is_new_text] =
          by_text_.try_emplace(PathText(catalog_, OwnPart(catalog_, site.path)), texts_.size());
      if (is_new_text) texts_.push_back(&named->first);
      known->second = named->second;
    }
    return known->second;
  }
  const std::string& Text(Id caller) const { return *texts_[caller]; }

 private:
  const profile::Catalog& catalog_;
  std::map<Id, Id> by_path_;
  std::map<std::string, Id> by_text_;
  std::vector<const std::string*> texts_;
};

struct Io {
  std::int64_t calls = 0;
  std::int64_t bytes_read = 0;
  std::int64_t bytes_written = 0;
  std::int64_t ns = 0;
  std::int64_t statements = 0;
  std::int64_t statement_ns = 0;
  std::map<std::int64_t, std::int64_t> statements_by_unit;
  std::map<Id, std::int64_t> ns_by_caller;
  std::set<std::string_view> names;

  void Add(const CallRow& row, const CallSite& site, Id caller) {
    names.insert(site.name);
    if (site.kind() == CallKind::kFortranStatement) {
      statements += row.calls;
      statement_ns += row.ns;
      statements_by_unit[static_cast<std::int32_t>(row.group)] += row.calls;
      return;
    }
    calls += std::max(row.calls, row.transfers);  // A copy is a call on each of its two files.
    ns += row.ns;
    ns_by_caller[caller] += row.ns;
    if (row.direction() == recording::Direction::kIn) bytes_read += row.bytes;
    if (row.direction() == recording::Direction::kOut) bytes_written += row.bytes;
  }
};

template <typename Key>
std::optional<Key> Heaviest(const std::map<Key, std::int64_t>& weights) {
  if (weights.empty()) return std::nullopt;
  return std::ranges::max_element(weights, {}, [](const auto& entry) { return entry.second; })
      ->first;
}

// Rows by a key, with the longest first.
template <typename Key, typename Row>
std::vector<const std::pair<const Key, Row>*> LongestFirst(const std::map<Key, Row>& rows) {
  std::vector<const std::pair<const Key, Row>*> sorted;
  sorted.reserve(rows.size());
  for (const auto& entry : rows) sorted.push_back(&entry);
  std::ranges::stable_sort(sorted, std::greater(), [](auto* entry) { return entry->second.ns; });
  return sorted;
}

void AddNotes(const Selection& selection, const Calls& calls, std::int64_t unfinished,
              Table& table) {
  table.notes = calls.Notes();
  if (!calls.AreTimed()) {
    table.notes.emplace_back(
        "This profile has no timed calls. They need `stallprof run` and a program that is "
        "dynamically linked.");
  } else if (unfinished != 0) {
    table.notes.push_back(
        fmt::format("{} of these calls had not returned {}, and {} up to then.", unfinished,
                    selection.catalog().run.live ? "when this was read" : "when the process ended",
                    unfinished == 1 ? "counts" : "count"));
  }
}

Table IoTable(const Selection& selection, bool by_site) {
  const Calls calls(selection);
  OwnCallers callers(selection.catalog());
  std::map<std::pair<Id, Id>, Io> rows;
  std::int64_t unfinished = 0;
  bool has_units = false;
  calls.ForEach([&](const CallRow& row, const CallSite& site) {
    if (!recording::IsIo(site.kind())) return;
    const Id caller = callers.Of(site);
    rows[{row.object, by_site ? caller : kNoId}].Add(row, site, caller);
    unfinished += row.unfinished ? 1 : 0;
    has_units |= site.kind() == CallKind::kFortranStatement;
  });
  Table table{{{"path", Type::kText},
               {"unit", Type::kCount, has_units},
               {"call", Type::kText, by_site},
               {"calls", Type::kCount},
               {"bytes_read", Type::kBytes},
               {"bytes_written", Type::kBytes},
               {"seconds", Type::kSeconds},
               {"statements", Type::kCount, false},
               {"statement_seconds", Type::kSeconds, has_units},
               {"site", Type::kText, false}}};
  for (const auto* entry : LongestFirst(rows)) {
    const auto& [key, io] = *entry;
    const std::optional<Id> caller = by_site ? key.second : Heaviest(io.ns_by_caller);
    const bool is_fortran = !io.statements_by_unit.empty();
    table.rows.push_back({key.first == kNoId ? "<other files>" : calls.lists().objects[key.first],
                          OrNull(Heaviest(io.statements_by_unit)),
                          fmt::format("{}", fmt::join(io.names, ", ")), io.calls, io.bytes_read,
                          io.bytes_written, Seconds(io.ns),
                          is_fortran ? Cell(io.statements) : Cell(),
                          is_fortran ? Cell(Seconds(io.statement_ns)) : Cell(),
                          caller ? Cell(callers.Text(*caller)) : Cell()});
    table.details.emplace_back();
    if (caller) table.details.back().push_back(callers.Text(*caller));
  }
  AddNotes(selection, calls, unfinished, table);
  return table;
}

struct Blocked {
  std::int64_t count = 0;
  std::int64_t ns = 0;
  std::set<Id> threads;
};

}  // namespace

Table IoView(const Selection& selection) { return IoTable(selection, /*by_site=*/false); }

Table IoSitesView(const Selection& selection) { return IoTable(selection, /*by_site=*/true); }

Table BlockedView(const Selection& selection) {
  const Calls calls(selection);
  OwnCallers callers(selection.catalog());
  std::map<std::tuple<Id, std::string, std::int64_t>, Blocked> rows;
  std::int64_t unfinished = 0;
  calls.ForEach([&](const CallRow& row, const CallSite& site) {
    if (!recording::IsBlocking(site.kind())) return;
    Blocked& blocked = rows[{callers.Of(site), site.name, site.kind_id}];
    blocked.count += row.calls;
    blocked.ns += row.ns;
    blocked.threads.insert(row.thread);
    unfinished += row.unfinished ? 1 : 0;
  });
  Table table{{{"call", Type::kText},
               {"kind", Type::kText, false},
               {"count", Type::kCount},
               {"seconds", Type::kSeconds},
               {"threads", Type::kCount},
               {"site", Type::kText}}};
  for (const auto* entry : LongestFirst(rows)) {
    const auto& [caller, name, kind] = entry->first;
    const Blocked& blocked = entry->second;
    table.rows.push_back({name, recording::kCallKindNames[kind], blocked.count, Seconds(blocked.ns),
                          std::int64_t{std::ssize(blocked.threads)}, callers.Text(caller)});
  }
  AddNotes(selection, calls, unfinished, table);
  return table;
}

}  // namespace stallprof::analysis
