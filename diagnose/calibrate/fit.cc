#include "diagnose/calibrate/fit.h"

#include <absl/functional/function_ref.h>

#include <algorithm>
#include <cmath>
#include <map>

namespace stallprof::diagnose {
namespace {

using Basis = Choice::Basis;
using Curve = std::vector<const Series*>;  // Of one event and source, from the lowest rate up.

constexpr double kFewestUsefulHertz = 10;
constexpr double kFurthestReach = 4;  // Beyond the rates that were measured, as a factor.

std::vector<double> EachRound(const Subject& subject,
                              absl::FunctionRef<double(std::size_t)> figure) {
  std::vector<double> values(subject.controls.size());
  for (std::size_t round = 0; round < values.size(); ++round) values[round] = figure(round);
  return values;
}

Estimate OverRounds(const Subject& subject, absl::FunctionRef<double(std::size_t)> figure) {
  return EstimateOf(EachRound(subject, figure));
}

// Samples for each second of plain work. Times the cost of one, that is an overhead.
double Load(const Observation& observation) {
  return static_cast<double>(observation.samples) / observation.plain_seconds;
}

double MeanLoad(const Series& series) {
  double sum = 0;
  for (const Observation& observation : series.rounds) sum += Load(observation);
  return sum / static_cast<double>(series.rounds.size());
}

double Growth(const Series& series, const Subject& subject, std::size_t round) {
  return series.rounds[round].overhead() - subject.baseline.rounds[round].overhead();
}

// Least squares, in each round. A round with no samples beyond the baseline's gives 0.
std::vector<double> Slopes(const Curve& curve, const Subject& subject) {
  return EachRound(subject, [&](std::size_t round) {
    double products = 0;
    double squares = 0;
    for (const Series* series : curve) {
      const double load = Load(series->rounds[round]) - Load(subject.baseline.rounds[round]);
      if (load <= 0) continue;
      products += load * Growth(*series, subject, round);
      squares += load * load;
    }
    return squares == 0 ? 0 : products / squares;
  });
}

Curve NearTarget(const Curve& curve, const Subject& subject, double target) {
  Curve near;
  for (const Series* series : curve) {
    near.push_back(series);
    const auto growth = [&](std::size_t round) { return Growth(*series, subject, round); };
    if (OverRounds(subject, growth).low() > target) break;
  }
  return near;
}

// The rate of a curve that meets the target on top of the fixed cost of `base`.
class CurveSolver {
 public:
  CurveSolver(const Curve& curve, const Subject& subject, const Series& base, double target)
      : curve_(curve),
        near_(NearTarget(curve, subject, target)),
        subject_(subject),
        base_(base),
        target_(target),
        slopes_(Slopes(near_, subject)),
        slope_(EstimateOf(slopes_)),
        // What a rate really gives may fall short of what it asks for.
        yield_(MeanLoad(*near_.back()) / near_.back()->setting.density) {}

  std::optional<Choice> Solve() const {
    const double room = target_ - PointOf(base_, subject_).overhead.value;
    if (room <= 0) return std::nullopt;
    const Setting& top = curve_.back()->setting;
    if (slope_.value <= 0 || yield_ == 0) return At(near_.back()->setting.density);
    const double affordable = (room / slope_.value + MeanLoad(base_)) / yield_;
    if (affordable >= top.density) {
      // Only a slope that is known may be followed beyond the last point.
      const double reach = std::min({affordable, kFurthestReach * top.density, top.most_density});
      return At(std::max(top.density, slope_.low() > 0 ? RoundedDown(reach, top.is_period) : 0));
    }
    // Far below the lowest point, what looks like the cost of samples may be that of counting.
    const double least = top.source == kTickTimer ? 0 : curve_[0]->setting.density / kFurthestReach;
    if (affordable < std::max(least, top.least_density) ||
        affordable * yield_ < kFewestUsefulHertz) {
      return std::nullopt;
    }
    return At(RoundedDown(affordable, top.is_period));
  }

 private:
  Choice At(double density) const {
    Choice choice{curve_[0]->setting, Basis::kFitted};
    choice.setting.density = density;
    choice.setting.tracks_heap = base_.setting.tracks_heap;
    const double load = std::max(density * yield_ - MeanLoad(base_), 0.0);
    choice.overhead = OverRounds(subject_, [&](std::size_t round) {
      return base_.rounds[round].overhead() + slopes_[round] * load;
    });
    choice.samples_per_second = density * yield_ / std::max(1 + choice.overhead.value, 1.0);
    if (yield_ > 0) choice.seconds_per_sample = slope_;
    // The baseline is a point of the tick timer's curve, and no rate was run with --no-heap.
    const bool is_below =
        density < curve_[0]->setting.density && choice.setting.source != kTickTimer;
    if (!choice.setting.tracks_heap || is_below || density > curve_.back()->setting.density) {
      choice.basis = Basis::kExtrapolated;
      return choice;
    }
    for (const Series* series : curve_) {
      const Point point = PointOf(*series, subject_);
      if (series->setting.density != density || point.overhead.value > target_) continue;
      choice.basis = Basis::kMeasured;
      choice.overhead = point.overhead;
      choice.samples_per_second = point.samples_per_second;
    }
    return choice;
  }

  const Curve& curve_;
  Curve near_;
  const Subject& subject_;
  const Series& base_;
  double target_;
  std::vector<double> slopes_;
  Estimate slope_;
  double yield_;  // The load for each unit of density.
};

std::optional<Choice> BestChoice(const std::string& event, const Subject& subject,
                                 const Series& base, double target) {
  std::map<std::string, Curve> curves;
  for (const Series& series : subject.series) {
    if (series.setting.event == event) curves[series.setting.source].push_back(&series);
  }
  std::optional<Choice> best;
  for (const auto& [source, curve] : curves) {
    std::optional<Choice> choice = CurveSolver(curve, subject, base, target).Solve();
    if (choice && (!best || choice->setting.density > best->setting.density)) {
      best = std::move(choice);
    }
  }
  return best;
}

// A program that runs for a set CPU time hides the handler's time, by doing that much less.
bool DoesUnequalWork(const Subject& subject) {
  constexpr double kClearShare = 0.002;
  const auto busiest = std::ranges::max_element(subject.series, {}, MeanLoad);
  if (busiest == subject.series.end()) return false;
  const auto added = [&](double Observation::*seconds) {
    return OverRounds(subject, [&](std::size_t round) {
      const Observation& profiled = busiest->rounds[round];
      return (profiled.*seconds - subject.baseline.rounds[round].*seconds) / profiled.plain_seconds;
    });
  };
  const double handler = added(&Observation::sampler_seconds).low();
  const Estimate whole = added(&Observation::program_seconds);
  return handler > kClearShare && std::abs(whole.value) + whole.error < handler / 2;
}

Advice AdviseOn(const std::string& event, const Subject& subject, double target) {
  Advice advice{&subject, event, Advice::Verdict::kTooNoisy};
  if (DoesUnequalWork(subject)) return {&subject, event, Advice::Verdict::kUnequalWork};
  if (IsTooNoisy(subject, target)) {
    if (PointOf(subject.baseline, subject).overhead.low() > target) {
      advice.verdict = Advice::Verdict::kFixedCost;
    }
    return advice;
  }
  advice.choice = BestChoice(event, subject, subject.baseline, target);
  advice.verdict = advice.choice ? Advice::Verdict::kRate : Advice::Verdict::kFixedCost;
  if (!advice.choice) advice.choice = BestChoice(event, subject, subject.without_heap, target);
  // The control can be quiet by luck.
  if (advice.choice && advice.choice->overhead.error > target) {
    advice.choice.reset();
    if (advice.verdict == Advice::Verdict::kRate) advice.verdict = Advice::Verdict::kTooNoisy;
  }
  return advice;
}

}  // namespace

Point PointOf(const Series& series, const Subject& subject) {
  Point point{
      OverRounds(subject, [&](std::size_t round) { return series.rounds[round].overhead(); })};
  double seconds = 0;
  bool has_samples = true;
  for (std::size_t round = 0; round < series.rounds.size(); ++round) {
    const Observation& observation = series.rounds[round];
    point.samples += observation.samples;
    point.lost += observation.lost;
    seconds += observation.program_seconds;
    has_samples &= observation.samples > subject.baseline.rounds[round].samples;
  }
  if (seconds > 0) point.samples_per_second = static_cast<double>(point.samples) / seconds;
  if (has_samples && &series != &subject.without_heap) {
    point.seconds_per_sample = EstimateOf(Slopes({&series}, subject));
  }
  return point;
}

Estimate HeapTrackingOf(const Subject& subject) {
  return OverRounds(
      subject, [&](std::size_t round) { return -Growth(subject.without_heap, subject, round); });
}

double PlainSecondsOf(const Subject& subject) {
  const auto seconds = [&](std::size_t round) {
    return subject.baseline.rounds[round].plain_seconds;
  };
  return OverRounds(subject, seconds).value;
}

bool IsTooNoisy(const Subject& subject, double target) {
  const Estimate control = EstimateOf(subject.controls);
  return std::abs(control.value) + control.error > target;
}

std::vector<Advice> Advise(const Subject& subject, double target) {
  std::vector<Advice> all;
  for (const Series& series : subject.series) {
    if (!all.empty() && all.back().event == series.setting.event) continue;
    all.push_back(AdviseOn(series.setting.event, subject, target));
  }
  return all;
}

}  // namespace stallprof::diagnose
