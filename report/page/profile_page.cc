#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>
#include <set>

#include "analysis/loop_costs.h"
#include "analysis/page/excerpts.h"
#include "analysis/page/measures.h"
#include "analysis/page/rank_blocks.h"
#include "analysis/page/trace_marks.h"
#include "analysis/page/tracks.h"
#include "analysis/views.h"
#include "report/first_screen.h"
#include "report/page/page.h"
#include "report/page/page_data.h"
#include "report/units.h"

namespace stallprof::report {
namespace {

using analysis::Lanes;
using analysis::Measure;
using analysis::Selection;
using profile::Id;
using profile::kNoId;

constexpr std::size_t kMostPaths = 400'000;
constexpr std::size_t kMostLaneRows = 50'000;
constexpr std::size_t kAllRows = ~std::size_t{0};

std::int64_t Signed(Id id) { return id == kNoId ? -1 : std::int64_t{id}; }

std::int64_t Microseconds(std::int64_t ns) { return (ns + 500) / 1000; }

template <typename Rows, typename Get>
Json ListOf(const Rows& rows, Get get) {
  Json list = Json::array();
  for (const auto& row : rows) list.push_back(std::invoke(get, row));
  return list;
}

// As differences from the row before, which pack better.
template <typename Rows, typename Get>
Json StepsOf(const Rows& rows, Get get) {
  std::int64_t last = 0;
  return ListOf(rows, [&](const auto& row) {
    const std::int64_t value = std::invoke(get, row);
    return value - std::exchange(last, value);
  });
}

Json SummaryJson(const Selection& selection) {
  const analysis::FirstScreen screen = analysis::MakeFirstScreen(selection);
  std::vector<std::string> notes = analysis::GeneralNotes(selection);
  notes.insert(notes.end(), screen.notes.begin(), screen.notes.end());
  return {{"headline", Headline(selection)},
          {"lines", ScreenLines(selection, screen)},
          {"findings",
           ListOf(screen.findings,
                  [](const analysis::Advice& advice) {
                    return Json{{"text", analysis::SentencesOf(advice)}, {"view", advice.view}};
                  })},
          {"data", TableJson(screen.data)},
          {"code", TableJson(screen.code)},
          {"mpi", TableJson(screen.mpi)},
          {"regions", TableJson(screen.regions)},
          {"notes", notes}};
}

// The page has its own form of those that are left out.
Json TablesJson(const Selection& selection) {
  const std::set<std::string_view> left_out = {"summary", "tree",   "callers", "samples",
                                               "trace",   "growth", "timeline"};
  Json tables = Json::object();
  for (const analysis::View& view : analysis::Views()) {
    if (left_out.contains(view.name)) continue;
    const Selection own = view.is_about_data ? selection.ForData() : selection;
    analysis::Table table = view.Make(own);
    tables[std::string(view.name)] = view.name == "topology"
                                         ? TableJson(std::move(table), kMostLaneRows)
                                         : TableJson(std::move(table));
    selection.Check(own.status());
  }
  return tables;
}

Json CodeJson(const profile::Catalog& catalog, const analysis::PlaceTree& tree) {
  using Place = analysis::PlaceTree::Place;
  using Node = analysis::PlaceTree::Node;
  const std::vector<std::string> loop_names = analysis::LoopNames(catalog);
  Id loop = 0;
  return {{"files", catalog.files},
          {"modules", ListOf(catalog.modules, &profile::Module::name)},
          {"functions", ListOf(tree.functions(),
                               [](const profile::Function& f) {
                                 return Json{{"name", f.name},
                                             {"module", Signed(f.module)},
                                             {"file", Signed(f.file)},
                                             {"line", f.line}};
                               })},
          {"loops", ListOf(catalog.loop_rows.loops,
                           [&](const profile::Loop& l) {
                             const profile::Location& at = catalog.locations[l.location];
                             return Json{{"name", loop_names[loop++]},
                                         {"parent", Signed(l.parent)},
                                         {"function", at.function},
                                         {"file", Signed(at.file)},
                                         {"line", at.line}};
                           })},
          {"places",
           {{"function", ListOf(tree.places(), &Place::function)},
            {"file", ListOf(tree.places(), [](const Place& p) { return Signed(p.file); })},
            {"line", ListOf(tree.places(), &Place::line)},
            {"loop", ListOf(tree.places(), [](const Place& p) { return Signed(p.loop); })}}},
          {"nodes",
           {{"parent", StepsOf(tree.nodes(), [](const Node& n) { return Signed(n.parent); })},
            {"place", ListOf(tree.nodes(), &Node::place)}}}};
}

Json BucketJson(const profile::Bucket& bucket) {
  return {{"name", bucket.name},
          {"variable", bucket.variable},
          {"kind", bucket.kind},
          {"site", bucket.site},
          {"file", Signed(bucket.file)},
          {"line", bucket.line},
          {"bytes", ToJson(analysis::OrNull(bucket.bytes))},
          {"isSizeEstimated", bucket.size_is_estimated}};
}

Json FieldJson(const profile::Field& field) {
  return {
      {"name", field.name}, {"type", field.type}, {"offset", field.offset}, {"bytes", field.bytes}};
}

// Weights of time are in microseconds.
Json MeasureJson(const Measure& measure,
                 absl::FunctionRef<std::int64_t(const Measure::Entry&)> time_of) {
  using Entry = Measure::Entry;
  using Spot = Measure::Spot;
  const Measure::About& about = measure.about();
  const double unit = about.is_in_seconds ? 1e3 : 1;
  const std::vector<Entry>& entries = measure.entries();
  return {{"name", about.name},
          {"kind", about.kind},
          {"depth", about.depth},
          {"isInSeconds", about.is_in_seconds},
          {"isByLatency", about.is_by_latency},
          {"count", measure.added()},
          {"dataNotes", about.data_notes},
          {"estimatedBuckets", about.estimated_buckets},
          {"spots",
           {{"node", StepsOf(measure.spots(), &Spot::node)},
            {"bucket", ListOf(measure.spots(), [](const Spot& s) { return Signed(s.bucket); })},
            {"field", ListOf(measure.spots(), [](const Spot& s) { return Signed(s.field); })},
            {"weight", ListOf(measure.spots(),
                              [unit](const Spot& s) {
                                return std::llround(static_cast<double>(s.weight) / unit);
                              })},
            {"charge", ListOf(measure.spots(),
                              [unit](const Spot& s) { return std::round(s.charge / unit); })}}},
          {"entries",
           {{"lane", StepsOf(entries, &Entry::lane)},
            {"time", StepsOf(entries, [&](const Entry& e) { return time_of(e) / 1000; })},
            {"spot", ListOf(entries, &Entry::spot)},
            {"weight", ListOf(entries,
                              [unit](const Entry& e) {
                                return std::llround(static_cast<double>(e.weight) / unit);
                              })},
            {"factor", ListOf(entries, &Entry::factor)}}}};
}

Json TraceJson(const analysis::TraceMarks& marks, const profile::CallLists& lists) {
  using Span = analysis::TraceMarks::Span;
  using Arrow = analysis::TraceMarks::Arrow;
  const auto begin = [](const auto& mark) { return Microseconds(mark.begin_ns); };
  const auto length = [&](const auto& mark) { return Microseconds(mark.end_ns) - begin(mark); };
  return {
      {"sites",
       ListOf(lists.sites,
              [](const profile::CallSite& site) {
                return Json{{"name", site.name}, {"kind", recording::kCallKindNames[site.kind_id]}};
              })},
      {"calls",
       {{"lane", StepsOf(marks.calls, &Span::lane)},
        {"site", ListOf(marks.calls, &Span::site)},
        {"time", StepsOf(marks.calls, begin)},
        {"length", ListOf(marks.calls, length)}}},
      {"messages",
       {{"from", ListOf(marks.messages, &Arrow::from_lane)},
        {"to", ListOf(marks.messages, &Arrow::to_lane)},
        {"time", StepsOf(marks.messages, begin)},
        {"length", ListOf(marks.messages, length)}}}};
}

Json TrackJson(const analysis::Track& track) {
  const auto rounded = [](const std::optional<double>& value) {
    return value ? Json(std::strtod(fmt::format("{:.4g}", *value).c_str(), nullptr)) : Json();
  };
  return {{"name", track.name},
          {"unit", track.unit},
          {"curves", ListOf(track.curves, [&](const auto& curve) {
             return Json{{"group", Signed(curve.first)}, {"values", ListOf(curve.second, rounded)}};
           })}};
}

Json SourcesJson(const std::map<Id, analysis::Excerpt>& excerpts) {
  return ListOf(excerpts, [](const auto& entry) {
    return Json{
        {"file", entry.first}, {"lines", entry.second.lines}, {"notes", entry.second.notes}};
  });
}

void AddLanes(const Selection& selection, const Lanes& lanes, Json& data) {
  data["groups"] = ListOf(lanes.groups(), [](const Lanes::Group& group) {
    return Json{{"name", group.name},
                {"host", group.host},
                {"firstRank", ToJson(analysis::OrNull(group.first_rank))},
                {"lastRank", ToJson(analysis::OrNull(group.last_rank))}};
  });
  data["lanes"] = ListOf(lanes.all(), [](const Lanes::Lane& lane) {
    return Json{{"name", lane.name},
                {"shortName", lane.short_name},
                {"group", lane.group},
                {"isIdle", lane.is_idle}};
  });
  data["laneTimes"] = TableJson(analysis::LaneTimes(selection, lanes), kAllRows);
  analysis::Table regions = analysis::LaneRegions(selection, lanes);
  if (regions.rows.size() > kMostLaneRows) {
    std::ranges::stable_sort(regions.rows, std::greater(), [&regions](const auto& row) {
      return regions.Get<double>(row, "inclusive_seconds");
    });
  }
  data["laneRegions"] = TableJson(std::move(regions), kMostLaneRows);
  data["tracks"] = ListOf(analysis::TracksOf(selection, lanes), TrackJson);
}

}  // namespace

std::string ProfilePage(const Selection& selection, const std::string& name, bool has_source) {
  const profile::Catalog& catalog = selection.catalog();
  const auto index_of = [&catalog](const Selection& s) {
    return &s.event() - catalog.events.data();
  };
  const analysis::Calls calls(selection);
  const Lanes lanes(selection);
  analysis::PlaceTree tree(selection, kMostPaths);
  const std::vector<Measure> measures = analysis::GatherMeasures(selection, calls, lanes, tree);
  const analysis::Clocks clocks = analysis::AlignClocks(selection.profile(), calls.lists());
  const analysis::TraceMarks marks = analysis::MarkTrace(selection, calls.lists(), clocks, lanes);
  analysis::Table matrix = analysis::MatrixView(selection);
  const std::int64_t block = analysis::CoarsenMatrix(matrix);

  std::vector<std::string> reductions = lanes.notes();
  for (const std::vector<std::string>* notes : {&tree.notes(), &marks.notes}) {
    reductions.insert(reductions.end(), notes->begin(), notes->end());
  }
  if (block > 1)
    reductions.push_back(fmt::format("The matrix is summed by blocks of {} ranks.", block));
  for (const Measure& measure : measures) {
    if (measure.added() == std::ssize(measure.entries())) continue;
    reductions.push_back(
        fmt::format("Of {}, the page has {} of {} records, drawn at random by weight. Its figures "
                    "for the whole "
                    "run are exact, and those for a span, a rank or a thread are estimates.",
                    measure.about().name, FormatCount(std::ssize(measure.entries())),
                    FormatCount(measure.added())));
  }

  const auto aligned_time = [&](const Measure::Entry& entry) {
    return clocks.Align(catalog.threads[lanes.all()[entry.lane].threads[0]].process, entry.time_ns);
  };
  Json data = {
      {"kind", "profile"},
      {"name", name},
      {"command", fmt::format("{}", fmt::join(catalog.run.command, " "))},
      {"seconds", analysis::Seconds(catalog.run.wall_ns)},
      {"summary", SummaryJson(selection)},
      {"tables", TablesJson(selection)},
      {"code", CodeJson(catalog, tree)},
      {"buckets", ListOf(catalog.buckets, BucketJson)},
      {"fields", ListOf(catalog.fields, FieldJson)},
      {"measures",
       ListOf(measures, [&](const Measure& m) { return MeasureJson(m, aligned_time); })},
      {"mainMeasure", index_of(selection)},
      {"dataMeasure", index_of(selection.ForData())},
      {"trace", TraceJson(marks, calls.lists())},
      {"matrix", TableJson(std::move(matrix), kAllRows)},
      {"matrixBlock", block},
      {"sources", has_source ? SourcesJson(analysis::ExcerptsOf(selection, tree)) : Json()},
      {"reductions", reductions}};
  AddLanes(selection, lanes, data);
  return PageWith(data);
}

}  // namespace stallprof::report
