#include "analysis/trace/trace_view.h"

#include <fmt/format.h>

#include "analysis/trace/replay.h"
#include "analysis/views.h"

namespace stallprof::analysis {
namespace {

using Type = Column::Type;
using recording::Link;
using recording::LinkKind;

// A table is held whole, at about a kilobyte for each row.
constexpr std::size_t kMostRows = 1'000'000;

struct LinkColumns {
  const char* name;
  bool has_peer = false;
  bool has_tag = false;
  bool has_bytes = false;
};

// By LinkKind.
constexpr auto kLinks = std::to_array<LinkColumns>({{""},
                                                    {"send", true, true, true},
                                                    {"send_start", true, true, true},
                                                    {"send_end"},
                                                    {"receive", true, true, true},
                                                    {"receive_start", true, true},
                                                    {"receive_end", true, true, true},
                                                    {"cancel"},
                                                    {"probe", true, true},
                                                    {"collective", true, false, true},
                                                    {"collective_start", true, false, true},
                                                    {"collective_end", true},
                                                    {"expose_start", true},
                                                    {"expose_end", true},
                                                    {"access_start", true},
                                                    {"access_end", true},
                                                    {"access", true, false, true},
                                                    {"acquire", true},
                                                    {"release", true},
                                                    {"fork"},
                                                    {"share"},
                                                    {"team_barrier"},
                                                    {"file"},
                                                    {"file_read", false, false, true},
                                                    {"file_written", false, false, true}});
static_assert(kLinks.size() > static_cast<std::size_t>(LinkKind::kFileWritten));

struct Event {
  std::int64_t begin_ns;
  std::int64_t serial;
  std::int64_t end_ns;
  profile::Id thread;
  profile::Id site;
  bool continues;
  bool is_polled;
  Link link;

  bool operator<(const Event& other) const {
    return std::tie(begin_ns, serial) < std::tie(other.begin_ns, other.serial);
  }
};

// Keeps the earliest of the events that pass the filters.
class EventList : public TraceListener {
 public:
  EventList(const Selection& selection, std::size_t most) : selection_(selection), most_(most) {}

  void OnEnd(const CallPtr& call) override { OnNested(*call); }

  void OnNested(const Call& call) override {
    if (!IsSelected(selection_, call)) return;
    for (std::size_t i = 0; i == 0 || i < call.links.size(); ++i) {
      Keep({call.shown_begin_ns, count_++, call.shown_end_ns, call.thread, call.site, i != 0,
            (call.flags & recording::kPolled) != 0, call.links.empty() ? Link() : call.links[i]});
    }
  }

  std::int64_t count() const { return count_; }

  std::vector<Event> Take() {
    std::ranges::sort_heap(heap_, std::less());
    return std::move(heap_);
  }

 private:
  void Keep(const Event& event) {
    if (heap_.size() == most_) {
      if (heap_.empty() || heap_.front() < event) return;
      std::ranges::pop_heap(heap_, std::less());
      heap_.pop_back();
    }
    heap_.push_back(event);
    std::ranges::push_heap(heap_, std::less());
  }

  const Selection& selection_;
  std::size_t most_;
  std::vector<Event> heap_;
  std::int64_t count_ = 0;
};

std::vector<Cell> RowOf(const Event& event, const profile::CallLists& lists,
                        const profile::Catalog& catalog, const std::string& path) {
  const profile::CallSite& site = lists.sites[event.site];
  const bool has_file =
      recording::NamesFile(event.link.kind) && profile::IsIn(event.link.peer, lists.objects);
  const auto kind = static_cast<std::size_t>(event.link.kind);
  const LinkColumns& link = kLinks[kind < kLinks.size() ? kind : 0];
  const auto number = [](bool is_known, std::int64_t value) {
    return is_known && value >= 0 ? Cell(value) : Cell();
  };
  const profile::Thread& thread = catalog.threads[event.thread];
  return {site.name,
          static_cast<double>(event.begin_ns) / 1e9,
          static_cast<double>(event.end_ns - event.begin_ns) / 1e9,
          OrNull(catalog.processes[thread.process].rank),
          thread.tid,
          std::string(recording::kCallKindNames[site.kind_id]),
          OrNull(link.name),
          number(link.has_peer && recording::IsMpi(site.kind()), event.link.peer),
          number(link.has_tag, event.link.tag),
          number(link.has_bytes, static_cast<std::int64_t>(event.link.bytes)),
          has_file ? Cell(lists.objects[event.link.peer]) : Cell(),
          event.continues,
          event.is_polled,
          site.nested,
          path};
}

}  // namespace

std::vector<std::string> TraceNotes(const Selection& selection, const profile::CallLists& lists) {
  if (lists.traces.empty()) {
    return {selection.catalog().run.traced
                ? "The trace is empty: the program made no call that is traced."
                : "This run has no trace. Record one with `stallprof run --trace`."};
  }
  if (!selection.has_data_filter() && selection.regions().empty()) return {};
  return {"--region and --data do not apply to a trace."};
}

Table TraceView(const Selection& selection, const TraceOptions& options) {
  const profile::Catalog& catalog = selection.catalog();
  const Calls calls(selection);
  const profile::CallLists& lists = calls.lists();
  Table table{{{"call", Type::kText},
               {"time", Type::kSeconds},
               {"seconds", Type::kSeconds},
               {"rank", Type::kCount},
               {"thread", Type::kCount},
               {"kind", Type::kText, false},
               {"link", Type::kText, false},
               {"peer", Type::kCount},
               {"tag", Type::kCount},
               {"bytes", Type::kBytes},
               {"path", Type::kText},
               {"continues", Type::kFlag, false},
               {"polled", Type::kFlag, false},
               {"nested", Type::kFlag, false},
               {"site", Type::kText}}};
  table.notes = TraceNotes(selection, lists);
  if (lists.traces.empty()) return table;

  EventList list(selection, options.most_rows.value_or(kMostRows));
  const Clocks clocks = AlignClocks(selection.profile(), lists);
  Replay replay(selection.profile(), lists, clocks, list, options.compensates);
  replay.Run();
  selection.Check(replay.status());
  std::vector<std::string> paths(lists.sites.size());
  for (const Event& event : list.Take()) {
    const profile::CallSite& site = lists.sites[event.site];
    if (paths[event.site].empty())
      paths[event.site] = PathText(catalog, OwnPart(catalog, site.path));
    table.rows.push_back(RowOf(event, lists, catalog, paths[event.site]));
  }
  if (std::ssize(table.rows) < list.count()) {
    table.notes.push_back(fmt::format(
        "These are the first {} of {} events. Choose others with --from and the other filters, or "
        "more with --top.",
        table.rows.size(), list.count()));
  }
  for (std::string& note : replay.Notes()) table.notes.push_back(std::move(note));
  return table;
}

}  // namespace stallprof::analysis
