// Fits the line that corrects one clock to what is known of it.
#pragma once

#include <cstdint>
#include <vector>

namespace stallprof::analysis {

// A correction, in nanoseconds, at a time.
struct ClockPoint {
  double time_ns;
  double value_ns;
};

struct ClockLine {
  double offset_ns = 0;
  double drift = 0;

  double At(double time_ns) const { return offset_ns + drift * time_ns; }
};

// Points that a line must pass above. Only their upper hull matters, so few are kept.
class LowerBounds {
 public:
  void Add(ClockPoint point);
  const std::vector<ClockPoint>& points() const { return points_; }

 private:
  std::vector<ClockPoint> points_;
};

// A bounded number of points, spread evenly over all that were added.
class SpreadPoints {
 public:
  void Add(ClockPoint point);
  const std::vector<ClockPoint>& points() const { return points_; }

 private:
  std::vector<ClockPoint> points_;
  std::int64_t added_ = 0;
  std::int64_t stride_ = 1;
};

struct ClockEvidence {
  std::vector<ClockPoint> lower;
  std::vector<ClockPoint> upper;
  std::vector<ClockPoint> likely;  // Mostly near the line, but some may be far off.
};

struct ClockFit {
  ClockLine line;
  double uncertainty_ns = 0;  // An estimate.
  double violation_ns = 0;    // By how much it misses the worst bound.
};

// Of the lines that keep the bounds, the one nearest to the likely points; if there is none, the
// one that misses the bounds least.
ClockFit FitClock(const ClockEvidence& evidence);

}  // namespace stallprof::analysis
