#include "analysis/diff/diff.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "analysis/diff/aligned_rows.h"
#include "analysis/diff/scaling.h"
#include "analysis/summary.h"
#include "analysis/views.h"

namespace stallprof::analysis {
namespace {

using profile::Id;
using profile::kNoId;
using Type = Column::Type;

// What two runs of one program may differ by, beyond sampling. Waits vary more than work does.
constexpr double kSampledAllowance = 0.05;
constexpr double kTimedAllowance = 0.1;
constexpr double kSlightPart = 0.01;  // Of a whole run.
constexpr double kFewestTellingSamples = 5;

struct Side {
  const ComparedRun* run;
  std::vector<Selection> repeats;
  double scale = 1;
  Series total;
  double step = 0;  // What a sample weighs: the variance of a sum of them is that sum times this.
  double thread_seconds = 0;
  bool is_measured = false;  // So that a row which it lacks is 0.
  std::vector<std::string> notes;
};

bool NeedsTrace(std::string_view view) {
  return view == "trace" || view == "waits" || view == "topology";
}

// A repeat may lack what a filter names, and then the mean must do.
Side MakeSide(const ComparedRun& run, const Selection& whole, const DiffRequest& request) {
  Side side{&run};
  Filter filter = request.filter;
  filter.event = whole.event().name;
  for (const auto& [name, repeat] : run.repeats) {
    absl::StatusOr<Selection> selection = Selection::Make(repeat, filter);
    if (selection.ok()) side.repeats.push_back(*std::move(selection));
  }
  if (side.repeats.size() < run.repeats.size()) {
    side.notes.push_back(fmt::format(
        "A filter does not fit every repeat in {}, so their spread is not used.", run.name));
    side.repeats.clear();
  }
  if (NeedsTrace(request.view)) {
    std::erase_if(side.repeats,
                  [](const Selection& repeat) { return !repeat.catalog().run.traced; });
  }
  if (side.repeats.empty()) side.repeats = {whole};
  std::set<std::int64_t> ranks;
  for (Id id = 0; id < whole.threads().size(); ++id) {
    const profile::Thread& thread = whole.catalog().threads[id];
    if (!whole.threads()[id]) continue;
    ranks.insert(whole.catalog().processes[thread.process].rank.value_or(0));
    if (!IsIdle(TimesOf(thread))) side.thread_seconds += Seconds(thread.end_ns - thread.start_ns);
  }
  if (request.is_per_rank && !ranks.empty()) side.scale = 1 / static_cast<double>(ranks.size());
  side.thread_seconds *= side.scale;
  const double unit = side.scale * (whole.event().counts_time ? 1e-9 : 1);
  for (const Selection& repeat : side.repeats) {
    const auto weight = static_cast<double>(repeat.sum().weight);
    side.total.values.push_back(unit * weight);
    if (weight > 0) side.step = std::max(side.step, unit * repeat.sum().weight_squares / weight);
  }
  return side;
}

bool WasMeasured(const ComparedView& view, const Selection& selection, const Table& table) {
  if (view.noise == Noise::kSampled || !table.rows.empty()) return true;
  if (NeedsTrace(view.view)) return selection.catalog().run.traced;
  return view.noise != Noise::kEstimated && view.view != kScalingView && view.view != "placement" &&
         Calls(selection).AreTimed();
}

absl::Status ReadSide(const View& source, Side& side, AlignedRows& rows, Difference& difference) {
  const ComparedView& view = ComparedViewNamed(source.name);
  std::vector<Table> tables;
  for (const Selection& repeat : side.repeats) {
    side.is_measured |= WasMeasured(view, repeat, tables.emplace_back(source.Make(repeat)));
    if (!repeat.status().ok()) return repeat.status();
  }
  rows.AddRun(side.repeats, tables, view.view == "metrics" ? 1 : side.scale);
  const Table& first = tables[0];
  if (view.noise != Noise::kSampled) {
    difference.unit = first.columns[*first.IndexOf(std::string(view.values[0]))].type;
  }
  for (const std::string& note : side.repeats[0].catalog().notes) {
    side.notes.push_back(side.run->name + ": " + note);
  }
  if (first.rows.empty() || view.view == kScalingView) {
    side.notes.insert(side.notes.end(), first.notes.begin(), first.notes.end());
  }
  return absl::OkStatus();
}

class Judge {
 public:
  Judge(const ComparedView& view, Type unit, const std::array<Side, 2>& sides,
        const std::vector<AlignedRows::Row>& rows)
      : view_(view), unit_(unit), sides_(sides) {
    // A row of very few samples cannot pass, so it gives chance no further opening.
    const double least = view.noise == Noise::kSampled
                             ? kFewestTellingSamples * std::min(sides[0].step, sides[1].step)
                             : 0;
    z_ = CriticalZ(std::ranges::count_if(rows, [least](const AlignedRows::Row& row) {
      return std::ranges::any_of(row.runs, [least](const Series& series) {
        return !series.values.empty() && series.Mean() >= least;
      });
    }));
  }

  Change Of(const std::string& name, std::array<Series, 2> series, bool is_in_seconds) const {
    std::array<std::optional<double>, 2> means;
    for (std::size_t i = 0; i < 2; ++i) {
      if (sides_[i].is_measured && view_.adds_up()) {
        series[i].values.resize(sides_[i].repeats.size());
      }
      if (!series[i].values.empty()) means[i] = series[i].Mean();
    }
    Change change{name, means[0], means[1]};
    if (!means[0] || !means[1]) return change;
    const double level = (std::abs(*means[0]) + std::abs(*means[1])) / 2;
    double allowance = view_.noise == Noise::kExact ? 0 : kSampledAllowance * level;
    if (view_.noise == Noise::kSampled) {
      for (std::size_t i = 0; i < 2; ++i) {
        series[i].variance = level * (sides_[i].step > 0 ? sides_[i].step : sides_[1 - i].step);
      }
    } else if (view_.noise == Noise::kEstimated) {
      // A site that one run missed was as hard to see there as in the other.
      series[0].variance = series[1].variance = std::max(series[0].variance, series[1].variance);
    } else if (view_.noise == Noise::kTimed) {
      allowance = kTimedAllowance * level;
      if (is_in_seconds || unit_ == Type::kSeconds) {
        allowance += kSlightPart * std::max(sides_[0].thread_seconds, sides_[1].thread_seconds);
      }
    }
    change.error = Threshold(series[0], series[1], allowance, z_);
    change.is_significant = std::abs(change.Growth()) > change.error;
    return change;
  }

 private:
  const ComparedView& view_;
  Type unit_;
  const std::array<Side, 2>& sides_;
  double z_;
};

// Each row's index and depth.
std::vector<std::pair<Id, std::int64_t>> InOrder(const std::vector<AlignedRows::Row>& rows,
                                                 const std::vector<Change>& changes, bool is_tree) {
  std::vector<Id> sorted(rows.size());
  std::iota(sorted.begin(), sorted.end(), 0);
  std::ranges::stable_sort(sorted, std::greater(), [&](Id id) {
    const Change& change = changes[id];
    const double size = std::max(change.before, change.after).value_or(0);
    return is_tree ? std::tuple(false, size, 0.0)
                   : std::tuple(change.is_significant, std::abs(change.Growth()), size);
  });
  std::vector<std::vector<Id>> children(rows.size() + 1);
  for (const Id id : sorted)
    children[std::min<std::size_t>(rows[id].parent, rows.size())].push_back(id);
  std::vector<std::pair<Id, std::int64_t>> order;
  for (std::vector<std::pair<Id, std::int64_t>> open = {{rows.size(), -1}}; !open.empty();) {
    const auto [id, depth] = open.back();
    open.pop_back();
    if (depth >= 0) order.emplace_back(id, depth);
    for (auto child = children[id].rbegin(); child != children[id].rend(); ++child) {
      open.emplace_back(*child, depth + 1);
    }
  }
  return order;
}

Table DiffTable(const ComparedView& view, Type unit, const std::vector<AlignedRows::Row>& rows,
                const std::vector<Change>& changes) {
  const bool is_tree = view.view == "tree" || view.view == "callers";
  Table table{{{"name", Type::kText},
               {"before", unit, true, "-"},
               {"after", unit, true, "-"},
               {"change", Type::kChange, true, "new"},
               {"significant", Type::kFlag},
               {"difference", unit, false},
               {"difference_error", unit, false},
               {"module", Type::kText, !is_tree},
               {"file", Type::kFile},
               {"line", Type::kCount, false},
               {"unit", Type::kText}}};
  if (is_tree) table.columns.push_back({"depth", Type::kCount, false});
  const auto cell = [unit](std::optional<double> value) {
    const bool is_whole = value && (unit == Type::kBytes || unit == Type::kCount);
    return is_whole ? Cell(std::int64_t{std::llround(*value)}) : OrNull(value);
  };
  for (const auto& [id, depth] : InOrder(rows, changes, is_tree)) {
    const Change& change = changes[id];
    const bool has_both = change.before && change.after;
    if (view.noise == Noise::kSampled && change.before == 0 && change.after == 0) continue;
    if (!has_both) table.columns[3].if_null.clear();
    std::vector<Cell>& row = table.rows.emplace_back(
        std::vector<Cell>{change.name, cell(change.before), cell(change.after),
                          has_both && change.Growth() == 0 ? Cell(0.0) : OrNull(change.Relative()),
                          change.is_significant, has_both ? cell(change.Growth()) : Cell(),
                          has_both ? cell(change.error) : Cell()});
    row.insert(row.end(), rows[id].context.begin(), rows[id].context.end());
    if (is_tree) row.emplace_back(depth);
  }
  return table;
}

std::vector<std::string> DiffNotes(const ComparedView& view, const std::array<Side, 2>& sides,
                                   const AlignedRows& rows, bool is_per_rank) {
  std::vector<std::string> notes;
  const auto ranks = [&sides](std::size_t i) {
    return std::max<std::int64_t>(sides[i].run->profile.catalog().run.ranks, 1);
  };
  if (is_per_rank) {
    notes.emplace_back("Each figure is the mean of a run's ranks.");
  } else if (ranks(0) != ranks(1) && view.view != kScalingView && view.adds_up()) {
    notes.emplace_back(
        "Figures are sums over ranks, which stay level if the same problem scales perfectly. If "
        "the problem grew with the ranks, add --per-rank.");
  }
  const bool has_unnamed = std::ranges::any_of(rows.rows(), [](const AlignedRows::Row& row) {
    return row.name.shown.find("+0x") != std::string::npos &&
           row.runs[0].values.empty() != row.runs[1].values.empty();
  });
  if (rows.is_rebuilt() && has_unnamed) {
    notes.emplace_back(
        "The runs had different builds. Code without symbols is matched by its address, which "
        "fails in a file that was rebuilt.");
  }
  for (const Side& side : sides) {
    for (const std::string& note : side.notes) AddOnce(note, notes);
  }
  if (view.noise == Noise::kTimed && sides[0].repeats.size() + sides[1].repeats.size() == 2 &&
      view.view != kScalingView) {
    notes.emplace_back(
        "One run does not show how much these figures vary, so changes of about a tenth are let "
        "pass. Compare repeats from `stallprof merge --mean` to use their spread.");
  }
  return notes;
}

}  // namespace

absl::StatusOr<std::vector<Selection>> SelectAlike(const std::vector<const ComparedRun*>& runs,
                                                   const Filter& filter, bool is_about_data) {
  std::vector<std::string> candidates;
  if (!filter.event.empty()) {
    candidates = {filter.event};
  } else if (const auto first = Selection::Make(runs[0]->profile, filter); first.ok()) {
    candidates = {(is_about_data ? first->ForData() : *first).event().name};
    for (const profile::Event& event : first->catalog().events) candidates.push_back(event.name);
  }
  Filter named = filter;
  for (const std::string& name : candidates) {
    const auto has_it = [&name](const ComparedRun* run) {
      return std::ranges::count(run->profile.catalog().events, name, &profile::Event::name) > 0;
    };
    if (named.event.empty() && std::ranges::all_of(runs, has_it)) named.event = name;
  }
  if (named.event.empty() && !candidates.empty()) {
    return absl::InvalidArgumentError(
        "the runs have no sampled event in common.\nRecord them with the same -e.");
  }
  std::vector<Selection> selections;
  for (const ComparedRun* run : runs) {
    absl::StatusOr<Selection> selection = Selection::Make(run->profile, named);
    if (!selection.ok()) {
      return absl::Status(selection.status().code(),
                          run->name + ": " + std::string(selection.status().message()));
    }
    selections.push_back(*std::move(selection));
  }
  return selections;
}

absl::StatusOr<Difference> Compare(const ComparedRun& before, const ComparedRun& after,
                                   const DiffRequest& request) {
  const View source =
      request.view == kScalingView ? View{kScalingView, ScalingView} : ViewNamed(request.view);
  const ComparedView& view = ComparedViewNamed(request.view);
  const absl::StatusOr<std::vector<Selection>> wholes =
      SelectAlike({&before, &after}, request.filter, source.is_about_data);
  if (!wholes.ok()) return wholes.status();
  std::array sides = {MakeSide(before, (*wholes)[0], request),
                      MakeSide(after, (*wholes)[1], request)};
  Difference difference{wholes->back().event().name, std::string(view.measure),
                        wholes->back().AmountColumn(true).type};
  AlignedRows rows(view, after.profile.catalog());
  for (Side& side : sides) {
    if (absl::Status read = ReadSide(source, side, rows, difference); !read.ok()) return read;
  }
  rows.PairLeftovers();

  const Judge judge(view, difference.unit, sides, rows.rows());
  std::vector<Change> changes;
  for (const AlignedRows::Row& row : rows.rows()) {
    const Change& change = changes.emplace_back(judge.Of(row.name.shown, {row.runs[0], row.runs[1]},
                                                         row.context.back() == Cell("seconds")));
    if (change.is_significant) difference.marked.push_back(change);
    if (view.adds_up()) difference.scale += change.before.value_or(0);
  }
  if (view.noise == Noise::kSampled) {
    difference.total = judge.Of("the total", {sides[0].total, sides[1].total}, false);
    difference.scale = sides[0].total.Mean();
  }
  difference.table = DiffTable(view, difference.unit, rows.rows(), changes);
  difference.table.notes = DiffNotes(view, sides, rows, request.is_per_rank);
  return difference;
}

// A new row is measured against the whole.
std::optional<Change> WorstRegression(const Difference& difference, double limit) {
  const auto is_past = [&](const Change& change) {
    const double base = change.before > 0 ? *change.before : difference.scale;
    return change.is_significant &&
           change.Growth() > std::max(limit * base, kSlightPart * difference.scale);
  };
  std::optional<Change> worst;
  for (const Change& change : difference.marked) {
    if (is_past(change) && (!worst || change.Growth() > worst->Growth())) worst = change;
  }
  return !worst && difference.total && is_past(*difference.total) ? difference.total : worst;
}

}  // namespace stallprof::analysis
