#include "diagnose/calibrate/tables.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "diagnose/calibrate/conclusion.h"
#include "diagnose/calibrate/plot.h"
#include "report/units.h"

namespace stallprof::diagnose {
namespace {

using analysis::Cell;
using analysis::OrNull;
using analysis::Table;
using Type = analysis::Column::Type;
using Cells = std::map<std::string, Cell>;

const char* NameOf(Advice::Verdict verdict) {
  switch (verdict) {
    case Advice::Verdict::kRate:
      return "rate";
    case Advice::Verdict::kFixedCost:
      return "fixed_cost";
    case Advice::Verdict::kTooNoisy:
      return "too_noisy";
    case Advice::Verdict::kUnequalWork:
      break;
  }
  return "unequal_work";
}

void Put(const std::string& key, const std::optional<Estimate>& estimate, Cells& cells) {
  if (!estimate) return;
  cells[key] = estimate->value;
  cells[key + "_error"] = estimate->error;
}

void Put(const Setting& setting, Cells& cells) {
  cells["event"] = setting.event;
  cells["rate"] = setting.Rate();
  cells["source"] = OrNull(setting.source);
  cells["heap"] = setting.tracks_heap;
  cells[setting.is_period ? "period" : "hertz"] = static_cast<std::int64_t>(
      std::llround(setting.is_period ? 1 / setting.density : setting.density));
}

Cells Row(const char* kind, const Subject& subject) {
  return {{"name", subject.name}, {"kind", kind}, {"rounds", std::ssize(subject.controls)}};
}

Cells SeriesRow(const char* kind, const Series& series, const Subject& subject) {
  const Point point = PointOf(series, subject);
  Cells cells = Row(kind, subject);
  Put(series.setting, cells);
  Put("overhead", point.overhead, cells);
  Put("seconds_per_sample", point.seconds_per_sample, cells);
  cells.insert({{"samples", point.samples},
                {"lost", point.lost},
                {"samples_per_second", point.samples_per_second},
                {"basis", "measured"}});
  return cells;
}

Cells ShareRow(const char* kind, const Estimate& overhead, const Subject& subject) {
  Cells cells = Row(kind, subject);
  Put("overhead", overhead, cells);
  cells["basis"] = "measured";
  return cells;
}

Cells AdviceRow(const char* kind, const Advice& advice, double target) {
  Cells cells = Row(kind, *advice.subject);
  cells.insert({{"event", advice.event}, {"verdict", NameOf(advice.verdict)}, {"target", target}});
  if (const std::optional<Choice>& choice = advice.choice) {
    Put(choice->setting, cells);
    Put("overhead", choice->overhead, cells);
    Put("seconds_per_sample", choice->seconds_per_sample, cells);
    cells["samples_per_second"] = choice->samples_per_second;
    cells["basis"] = NameOf(choice->basis);
  }
  return cells;
}

std::vector<Cells> Rows(const Measurements& measurements, double target) {
  std::vector<Cells> rows = {{{"name", "stallprof run"},
                              {"kind", "start_up"},
                              {"basis", "measured"},
                              {"rounds", std::ssize(measurements.start_up_seconds)}}};
  Put("seconds", EstimateOf(measurements.start_up_seconds), rows[0]);
  for (const Subject& subject : measurements.subjects) {
    rows.push_back(ShareRow("control", EstimateOf(subject.controls), subject));
    rows.back()["seconds"] = PlainSecondsOf(subject);
    if (IsTooNoisy(subject, target)) rows.back()["verdict"] = NameOf(Advice::Verdict::kTooNoisy);
    rows.push_back(SeriesRow("fixed", subject.baseline, subject));
    rows.push_back(SeriesRow("fixed", subject.without_heap, subject));
    rows.push_back(ShareRow("heap_tracking", HeapTrackingOf(subject), subject));
    for (const Series& series : subject.series) rows.push_back(SeriesRow("rate", series, subject));
    for (const Advice& advice : Advise(subject, target)) {
      rows.push_back(AdviceRow("fit", advice, target));
    }
  }
  for (const Conclusion& conclusion : Conclude(measurements, target)) {
    rows.push_back(AdviceRow("recommendation", conclusion.advice, target));
    rows.back().insert({{"command", OrNull(conclusion.command)}, {"advice", conclusion.text}});
  }
  return rows;
}

// A cost that the noise swamps would only mislead.
std::string CostText(const std::optional<Estimate>& seconds) {
  if (!seconds || seconds->low() <= 0) return "";
  return fmt::format("{:.0f} ± {:.0f}", 1e6 * seconds->value, std::ceil(1e6 * seconds->error));
}

// Figures are set as text, since an overhead needs its tenths and may be below zero.
Table TextTable(const std::vector<std::string>& words, const std::vector<std::string>& figures) {
  Table table;
  for (const std::string& heading : words) table.columns.push_back({heading, Type::kText});
  for (const std::string& heading : figures) table.columns.push_back({heading, Type::kNumber});
  return table;
}

class TextWriter {
 public:
  TextWriter(const Measurements& measurements, double target, const report::Terminal& terminal,
             std::ostream& out)
      : measurements_(measurements), target_(target), terminal_(terminal), out_(out) {}

  void Write() {
    const std::vector<Conclusion> conclusions = Conclude(measurements_, target_);
    WriteFixedCosts();
    for (const Conclusion& conclusion : conclusions) WriteEvent(conclusion.advice.event);
    if (has_kernels()) WriteRates();
    if (!measurements_.notes.empty()) out_ << '\n';
    report::WriteNotes(measurements_.notes, terminal_, out_);
    WriteConclusions(conclusions);
  }

 private:
  bool has_kernels() const { return measurements_.command.empty(); }

  void Say(const std::string& text) {
    out_ << report::Wrap(report::Printable(text), terminal_.width);
  }

  // The user's program needs no column to name it.
  void Show(Table table) {
    table.columns[0].in_text = has_kernels();
    out_ << '\n';
    report::WriteText(table, terminal_, out_);
  }

  void WriteFixedCosts() {
    const Subject& first = measurements_.subjects[0];
    const Estimate start_up = EstimateOf(measurements_.start_up_seconds);
    const double plain_seconds = PlainSecondsOf(first);
    Say(fmt::format(
        "Added CPU time, with the launcher's, and 95% intervals from {} rounds. The control is one "
        "plain copy against another. Starting and ending a run takes {:.1f} ± {:.1f} ms, which is "
        "{}.",
        first.controls.size(), 1e3 * start_up.value, 1e3 * start_up.error,
        has_kernels() ? "left out below"
                      : fmt::format("{} of the program's {} and part of its fixed cost",
                                    report::FormatPercent(start_up.value / plain_seconds),
                                    report::FormatSeconds(plain_seconds))));
    Table table =
        TextTable({"kernel"}, {"control", "fixed cost", "with --no-heap", "heap tracking"});
    for (const Subject& subject : measurements_.subjects) {
      table.rows.push_back({subject.name, ShareText(EstimateOf(subject.controls)),
                            ShareText(PointOf(subject.baseline, subject).overhead),
                            ShareText(PointOf(subject.without_heap, subject).overhead),
                            ShareText(HeapTrackingOf(subject))});
    }
    Show(std::move(table));
  }

  void WriteEvent(const std::string& event) {
    // What is last goes first on a narrow terminal.
    Table table = TextTable({"kernel"}, {event, "overhead", "samples/s", "µs/sample", "source"});
    Plot plot{.target = target_};
    for (const Subject& subject : measurements_.subjects) {
      Plot::Line line{subject.name, {PointOf(subject.baseline, subject).overhead}};
      std::vector<std::string> rates = {"fixed"};
      for (const Series& series : subject.series) {
        const Setting& setting = series.setting;
        if (setting.event != event) continue;
        const Point point = PointOf(series, subject);
        table.rows.push_back({rates.size() == 1 ? subject.name : "", setting.Label(),
                              ShareText(point.overhead),
                              report::FormatCount(std::llround(point.samples_per_second)),
                              CostText(point.seconds_per_sample), setting.source});
        line.overheads.push_back(point.overhead);
        rates.push_back(setting.is_period ? setting.Rate() : setting.Rate().substr(1));
        plot.title = fmt::format("Overhead of {}, {}:", event,
                                 setting.is_period ? "by events for each sample" : "by rate in Hz");
      }
      if (rates.size() == 1) continue;
      plot.rates = std::move(rates);
      plot.lines.push_back(std::move(line));
    }
    Show(std::move(table));
    out_ << '\n' << Draw(plot, terminal_);
  }

  void WriteRates() {
    Table table =
        TextTable({"kernel", "event", "rate for " + TargetText(target_)}, {"overhead", "basis"});
    for (const Subject& subject : measurements_.subjects) {
      for (const Advice& advice : Advise(subject, target_)) {
        const std::optional<Choice>& choice = advice.choice;
        std::string rate =
            advice.verdict == Advice::Verdict::kFixedCost ? "none: fixed cost" : "too noisy";
        if (choice)
          rate = choice->setting.Label() + (choice->setting.tracks_heap ? "" : ", --no-heap");
        table.rows.push_back({subject.name, advice.event, rate,
                              choice ? ShareText(choice->overhead) : "",
                              choice ? NameOf(choice->basis) : ""});
      }
    }
    Show(std::move(table));
  }

  // Events with the same answer share it. A command is never wrapped, so that it can be pasted.
  void WriteConclusions(const std::vector<Conclusion>& conclusions) {
    std::string events;
    for (auto at = conclusions.rbegin(); at != conclusions.rend(); ++at) {
      events.insert(0, at->advice.event + (events.empty() ? "" : ", "));
      const auto next = std::next(at);
      if (at->command.empty() && next != conclusions.rend() && next->text == at->text) continue;
      out_ << '\n';
      out_ << report::Wrap(report::Printable(std::exchange(events, "") + ": " + at->text),
                           terminal_.width, 2);
      if (!at->command.empty()) out_ << "    " << report::Printable(at->command) << '\n';
    }
  }

  const Measurements& measurements_;
  double target_;
  const report::Terminal& terminal_;
  std::ostream& out_;
};

}  // namespace

Table CalibrationTable(const Measurements& measurements, double target) {
  Table table{{{"name", Type::kText},
               {"kind", Type::kText},
               {"event", Type::kText},
               {"rate", Type::kText},
               {"hertz", Type::kCount},
               {"period", Type::kCount},
               {"source", Type::kText},
               {"heap", Type::kFlag},
               {"overhead", Type::kShare},
               {"overhead_error", Type::kShare},
               {"samples", Type::kCount},
               {"lost", Type::kCount},
               {"samples_per_second", Type::kNumber},
               {"seconds_per_sample", Type::kSeconds},
               {"seconds_per_sample_error", Type::kSeconds},
               {"seconds", Type::kSeconds},
               {"seconds_error", Type::kSeconds},
               {"rounds", Type::kCount},
               {"basis", Type::kText},
               {"target", Type::kShare},
               {"verdict", Type::kText},
               {"command", Type::kText},
               {"advice", Type::kText}}};
  for (Cells& cells : Rows(measurements, target)) {
    std::vector<Cell>& row = table.rows.emplace_back();
    for (const analysis::Column& column : table.columns) row.push_back(cells[column.key]);
  }
  table.notes = measurements.notes;
  return table;
}

void WriteCalibrationText(const Measurements& measurements, double target,
                          const report::Terminal& terminal, std::ostream& out) {
  TextWriter(measurements, target, terminal, out).Write();
}

}  // namespace stallprof::diagnose
