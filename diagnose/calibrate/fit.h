// From observations to overheads, costs per sample, and the rate that meets a target.
//
// Every figure is worked out in each round, and its interval comes from how the rounds differ.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "diagnose/calibrate/estimate.h"
#include "diagnose/calibrate/measurements.h"

namespace stallprof::diagnose {

struct Point {
  Estimate overhead;
  std::int64_t samples = 0;  // In all rounds.
  std::int64_t lost = 0;
  double samples_per_second = 0;  // Of the profiled program's CPU time.
  // Beyond the fixed cost. Nothing if some round had no more samples than the baseline's.
  std::optional<Estimate> seconds_per_sample;
};

Point PointOf(const Series& series, const Subject& subject);

Estimate HeapTrackingOf(const Subject& subject);
double PlainSecondsOf(const Subject& subject);

// Whether the interval of plain against plain reaches as far as the target.
bool IsTooNoisy(const Subject& subject, double target);

struct Choice {
  enum class Basis { kMeasured, kFitted, kExtrapolated };
  Setting setting;
  Basis basis;
  Estimate overhead;
  double samples_per_second;
  std::optional<Estimate> seconds_per_sample;
};

struct Advice {
  enum class Verdict {
    kRate,
    kFixedCost,  // It leaves no room for samples. There is a choice if --no-heap makes some.
    kTooNoisy,
    kUnequalWork,  // Samples cost less than their handler took, so the program did less work.
  };
  const Subject* subject;
  std::string event;
  Verdict verdict;
  std::optional<Choice> choice;
};

// The highest rate of each of the subject's events whose overhead is within `target`.
//
// Each source has a line, overhead = fixed cost + cost per sample * rate, through the baseline. A
// sample costs more at a low rate, where it finds the caches cold, so the line is fitted only up to
// the first rate whose samples alone cost more than the target.
std::vector<Advice> Advise(const Subject& subject, double target);

}  // namespace stallprof::diagnose
