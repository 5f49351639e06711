#include "analysis/trace/clock_line.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "analysis/median.h"

namespace stallprof::analysis {
namespace {

using Points = std::vector<ClockPoint>;

constexpr std::size_t kMostPoints = 64;
constexpr double kMostDrift = 0.25;  // Far beyond any real clock's, and time still runs forward.
constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr int kSearchSteps = 80;

void KeepEveryOther(Points& points) {
  std::size_t kept = 0;
  for (std::size_t i = 0; i < points.size(); i += 2) points[kept++] = points[i];
  points.resize(kept);
}

std::vector<double> Residuals(const Points& points, const ClockLine& line) {
  std::vector<double> residuals;
  residuals.reserve(points.size());
  for (const ClockPoint& point : points)
    residuals.push_back(point.value_ns - line.At(point.time_ns));
  return residuals;
}

double Scatter(const Points& points, const ClockLine& line) {
  std::vector<double> distances = Residuals(points, line);
  for (double& distance : distances) distance = std::abs(distance);
  return Median(std::move(distances));
}

// Theil and Sen's median of slopes, between points that lie well apart.
double LikelyDrift(Points points) {
  if (points.size() < 2) return 0;
  std::ranges::sort(points, {}, &ClockPoint::time_ns);
  while (points.size() > 2 * kMostPoints) KeepEveryOther(points);
  const double tenth_ns = (points.back().time_ns - points.front().time_ns) / 10;
  std::vector<double> slopes;
  for (const ClockPoint& from : points) {
    for (const ClockPoint& to : points) {
      const double span_ns = to.time_ns - from.time_ns;
      if (span_ns > tenth_ns) slopes.push_back((to.value_ns - from.value_ns) / span_ns);
    }
  }
  return std::clamp(Median(std::move(slopes)), -kMostDrift, kMostDrift);
}

// The offsets that keep the bounds, for one drift. The width is a concave function of the drift.
struct Room {
  Room(const ClockEvidence& evidence, double drift) {
    for (const ClockPoint& p : evidence.lower) low = std::max(low, p.value_ns - drift * p.time_ns);
    for (const ClockPoint& p : evidence.upper)
      high = std::min(high, p.value_ns - drift * p.time_ns);
  }
  double width() const { return high - low; }

  double low = -kInfinity;
  double high = kInfinity;
};

double NearestPossibleDrift(const ClockEvidence& evidence, double wanted) {
  const auto width = [&](double drift) { return Room(evidence, drift).width(); };
  if (width(wanted) >= 0) return wanted;
  double left = -kMostDrift;
  double right = kMostDrift;
  for (int step = 0; step < kSearchSteps; ++step) {
    const double third = (right - left) / 3;
    if (width(left + third) < width(right - third)) {
      left += third;
    } else {
      right -= third;
    }
  }
  // Half of the best room is kept, since messages do take time.
  double possible = left;
  const double enough = std::min(width(possible) / 2, 1000.0);
  if (enough <= 0) return possible;
  for (int step = 0; step < kSearchSteps; ++step) {
    const double middle = (possible + wanted) / 2;
    (width(middle) >= enough ? possible : wanted) = middle;
  }
  return possible;
}

}  // namespace

void LowerBounds::Add(ClockPoint point) {
  points_.push_back(point);
  if (points_.size() < 2 * kMostPoints) return;
  std::ranges::sort(points_, {},
                    [](const ClockPoint& p) { return std::pair(p.time_ns, p.value_ns); });
  std::size_t size = 0;
  for (const ClockPoint next : points_) {
    for (; size >= 2; --size) {
      const ClockPoint& a = points_[size - 2];
      const ClockPoint& b = points_[size - 1];
      if ((b.value_ns - a.value_ns) * (next.time_ns - a.time_ns) >
          (next.value_ns - a.value_ns) * (b.time_ns - a.time_ns)) {
        break;
      }
    }
    points_[size++] = next;
  }
  points_.resize(size);
  if (size > kMostPoints) KeepEveryOther(points_);
}

void SpreadPoints::Add(ClockPoint point) {
  if (added_++ % stride_ != 0) return;
  points_.push_back(point);
  if (points_.size() < kMostPoints) return;
  KeepEveryOther(points_);
  stride_ *= 2;
}

ClockFit FitClock(const ClockEvidence& evidence) {
  const Points& likely = evidence.likely;
  ClockLine line{0, NearestPossibleDrift(evidence, LikelyDrift(likely))};
  const Room room(evidence, line.drift);
  const double margin_ns = std::min(room.width() / 4, 500.0);
  line.offset_ns = room.width() <= 0 ? (room.low + room.high) / 2
                                     : std::clamp(Median(Residuals(likely, line)),
                                                  room.low + margin_ns, room.high - margin_ns);
  if (room.width() < 0) return {line, -room.width() / 2, -room.width() / 2};
  // Two points fit any line, so their scatter says nothing.
  const double slack_ns = std::max(room.high - line.offset_ns, line.offset_ns - room.low);
  const double scatter_ns = likely.size() > 2 ? Scatter(likely, line) : kInfinity;
  const double uncertainty_ns = std::min(slack_ns, scatter_ns);
  return {line, std::isfinite(uncertainty_ns) ? uncertainty_ns : std::abs(line.offset_ns)};
}

}  // namespace stallprof::analysis
