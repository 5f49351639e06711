#include "diagnose/calibrate/conclusion.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <tuple>

#include "report/formats.h"
#include "report/units.h"

namespace stallprof::diagnose {
namespace {

// The lowest rate decides. With none, one kernel's fixed cost must not hide the others' noise.
auto Precedence(const Advice& advice) {
  return std::tuple(advice.verdict != Advice::Verdict::kRate,
                    advice.verdict != Advice::Verdict::kTooNoisy, !advice.choice,
                    advice.choice ? advice.choice->setting.density : 0,
                    advice.choice ? -advice.choice->overhead.value : 0);
}

std::string ChoiceText(const Choice& choice, const std::string& subject) {
  const Setting& setting = choice.setting;
  const std::string yield =
      setting.is_period ? fmt::format(" (about {} samples a second)",
                                      report::FormatCount(std::llround(choice.samples_per_second)))
                        : "";
  const bool is_tick = setting.source == kTickTimer && setting.density == setting.most_density;
  return fmt::format("{}{}{}, which costs {} on {} ({})", setting.Label(), yield,
                     is_tick ? " (the most that the tick timer gives)" : "",
                     ShareText(choice.overhead), subject, NameOf(choice.basis));
}

class Writer {
 public:
  Writer(const Measurements& measurements, double target)
      : measurements_(measurements), target_(target), goal_(TargetText(target)) {}

  Conclusion Conclude(const std::vector<Advice>& all) const {
    const Advice& advice = *std::ranges::min_element(all, {}, Precedence);
    Conclusion conclusion{advice, Verdicts(advice) + Exceptions(all, advice)};
    if (!advice.choice) return conclusion;
    conclusion.command =
        fmt::format("stallprof run {} -- {}", CommandText(advice.choice->setting.Options()),
                    has_program() ? CommandText(measurements_.command) : "./app");
    return conclusion;
  }

 private:
  bool has_program() const { return !measurements_.command.empty(); }

  std::string Called(const Subject& subject) const {
    return has_program() ? "this program" : fmt::format("the {} kernel", subject.name);
  }

  std::string Verdicts(const Advice& advice) const {
    const Subject& subject = *advice.subject;
    switch (advice.verdict) {
      case Advice::Verdict::kRate:
        return fmt::format("The rate for {} is {}.", goal_,
                           ChoiceText(*advice.choice, Called(subject)));
      case Advice::Verdict::kFixedCost:
        if (!advice.choice && PointOf(subject.baseline, subject).overhead.value < target_ / 2) {
          return CostlyEvent(advice);
        }
        return fmt::format("The fixed cost, {} on {}, leaves no room for samples within {}. {}",
                           ShareText(PointOf(subject.baseline, subject).overhead), Called(subject),
                           goal_, Instead(advice));
      case Advice::Verdict::kTooNoisy:
        return Noise(subject);
      case Advice::Verdict::kUnequalWork:
        break;
    }
    return "No rate can be given: samples added less CPU time than their handler took, so the "
           "program runs for a set time or spins while it waits. Give it a fixed amount of work.";
  }

  // The fixed cost leaves room, and yet no rate fits in it.
  std::string CostlyEvent(const Advice& advice) const {
    const Series& lowest =
        *std::ranges::find(advice.subject->series, advice.event,
                           [](const Series& series) { return series.setting.event; });
    return fmt::format(
        "No useful rate is within {}: on {} it costs {} even at {}. Sample another event, or allow "
        "more with --overhead.",
        goal_, Called(*advice.subject), ShareText(PointOf(lowest, *advice.subject).overhead),
        lowest.setting.Label());
  }

  std::string Noise(const Subject& subject) const {
    const std::string evidence =
        IsTooNoisy(subject, target_)
            ? "two plain copies differ by " + ShareText(EstimateOf(subject.controls))
            : "the profiled copies vary by more than that";
    return fmt::format(
        "Too noisy to tell {}: on {}, {}. {}", goal_, Called(subject), evidence,
        measurements_.ran_together
            ? "Give it longer with --duration, or an idle core with taskset."
            : "If copies of it can safely run at once, --together cancels most of the noise. "
              "Otherwise give it longer with --duration, on an idle machine.");
  }

  std::string Instead(const Advice& advice) const {
    const Subject& subject = *advice.subject;
    const double start_up = EstimateOf(measurements_.start_up_seconds).value;
    const Estimate rest = PointOf(subject.without_heap, subject).overhead;
    if (advice.choice) {
      return fmt::format("Use --no-heap, which leaves heap blocks unnamed, and {}.",
                         ChoiceText(*advice.choice, "it"));
    }
    if (has_program() && start_up / PlainSecondsOf(subject) > target_ / 2) {
      return fmt::format(
          "Starting and ending a run takes {}, and the program only {}: use an input that takes {} "
          "or more.",
          report::FormatSeconds(start_up), report::FormatSeconds(PlainSecondsOf(subject)),
          report::FormatSeconds(4 * start_up / target_));
    }
    if (rest.value < target_) {
      return fmt::format("--no-heap brings it to {}, too uncertain or too close to give a rate.",
                         ShareText(rest));
    }
    constexpr double kMostWorthAllowing = 0.2;
    return fmt::format(
        "With --no-heap it is still {}, for starting in each process and thread and for passing "
        "through the hooks. {}",
        ShareText(rest),
        rest.value > kMostWorthAllowing ? "Profile only the process that matters."
                                        : fmt::format("Allow more, as with --overhead {:.0f}.",
                                                      std::ceil(100 * (rest.value + target_))));
  }

  // What a rate does not hold for.
  std::string Exceptions(const std::vector<Advice>& all, const Advice& decisive) const {
    if (decisive.verdict != Advice::Verdict::kRate || all.size() == 1) return "";
    std::vector<std::string> holds;
    std::vector<std::string> noisy;
    std::string costly;
    for (const Advice& advice : all) {
      if (&advice == &decisive) continue;
      if (advice.verdict == Advice::Verdict::kFixedCost) {
        costly += fmt::format(" On {} the fixed cost leaves no room{}.", advice.subject->name,
                              advice.choice ? " without --no-heap" : "");
      } else {
        (advice.verdict == Advice::Verdict::kRate ? holds : noisy).push_back(advice.subject->name);
      }
    }
    std::string text;
    if (!holds.empty()) text += fmt::format(" It also fits {}.", fmt::join(holds, ", "));
    if (!noisy.empty()) text += fmt::format(" Too noisy to tell: {}.", fmt::join(noisy, ", "));
    return text + costly;
  }

  const Measurements& measurements_;
  double target_;
  std::string goal_;
};

}  // namespace

std::vector<Conclusion> Conclude(const Measurements& measurements, double target) {
  std::vector<std::vector<Advice>> by_event;
  for (const Subject& subject : measurements.subjects) {
    for (Advice& advice : Advise(subject, target)) {
      auto same = std::ranges::find(by_event, advice.event,
                                    [](const std::vector<Advice>& all) { return all[0].event; });
      if (same == by_event.end()) same = by_event.emplace(same);
      same->push_back(std::move(advice));
    }
  }
  const Writer writer(measurements, target);
  std::vector<Conclusion> conclusions;
  conclusions.reserve(by_event.size());
  for (const std::vector<Advice>& all : by_event) conclusions.push_back(writer.Conclude(all));
  return conclusions;
}

const char* NameOf(Choice::Basis basis) {
  if (basis == Choice::Basis::kMeasured) return "measured";
  return basis == Choice::Basis::kFitted ? "fitted" : "extrapolated";
}

std::string CommandText(const std::vector<std::string>& words) {
  std::string text;
  for (const std::string& word : words)
    text += (text.empty() ? "" : " ") + report::ShellQuoted(word);
  return text;
}

}  // namespace stallprof::diagnose
