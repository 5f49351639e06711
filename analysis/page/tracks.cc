#include "analysis/page/tracks.h"

#include <algorithm>
#include <cmath>

#include "analysis/readings.h"
#include "analysis/views.h"

namespace stallprof::analysis {
namespace {

using profile::Id;
using profile::kNoId;

constexpr std::size_t kMostValueTracks = 4;

// One process's readings of one thing.
class SliceMeans {
 public:
  void Add(std::size_t slice, double value) {
    sums_[slice].first += value;
    ++sums_[slice].second;
  }

  // A slice between two readings has the later, since a rate is of the time before it.
  void AddTo(std::vector<std::optional<double>>& curve) const {
    std::size_t next = sums_.begin()->first;
    for (const auto& [slice, sum] : sums_) {
      for (; next <= slice; ++next) curve[next] = curve[next].value_or(0) + sum.first / sum.second;
    }
  }

 private:
  std::map<std::size_t, std::pair<double, double>> sums_;
};

std::vector<Reading> HeapReadings(const Selection& selection) {
  std::vector<Reading> readings;
  const Table growth = GrowthView(selection);
  for (const std::vector<Cell>& row : growth.rows) {
    if (growth.Get<std::string>(row, "name") != "<whole heap>") break;
    readings.push_back({std::llround(1e9 * growth.Get<double>(row, "time")), kNoId, kNoId, "load",
                        "whole heap, estimated", growth.At(row, "live_bytes"), "bytes"});
  }
  return readings;
}

}  // namespace

std::vector<Track> TracksOf(const Selection& selection, const Lanes& lanes) {
  const profile::Catalog& catalog = selection.catalog();
  const std::size_t slices =
      std::clamp<std::size_t>(100'000 / (lanes.groups().size() + 1), 20, 400);
  std::vector<Id> group_of(catalog.processes.size(), kNoId);
  for (const Lanes::Lane& lane : lanes.all()) {
    for (const Id thread : lane.threads) group_of[catalog.threads[thread].process] = lane.group;
  }
  std::vector<Reading> readings = ReadingsOf(selection, /*with_counters=*/false);
  if (std::ranges::count(readings, "load", &Reading::kind) == 0) {
    std::ranges::move(HeapReadings(selection), std::back_inserter(readings));
  }
  // By whether it is a value, and its name and unit; and then by process.
  std::map<std::tuple<bool, std::string, std::string>, std::map<Id, SliceMeans>> means;
  for (const Reading& reading : readings) {
    const bool is_value = reading.kind == "value";
    const std::optional<double> number = reading.Number();
    if (!number || !std::isfinite(*number) ||
        (!is_value && (reading.name.ends_with("_faults") || reading.name == "free_memory"))) {
      continue;
    }
    const double part =
        static_cast<double>(reading.time_ns) / static_cast<double>(catalog.run.wall_ns + 1);
    const auto slice =
        static_cast<std::size_t>(std::clamp(part, 0.0, 1.0) * static_cast<double>(slices));
    means[{is_value, reading.name, is_value ? "" : std::get<std::string>(reading.unit)}]
         [reading.process]
             .Add(std::min(slice, slices - 1), *number);
  }
  std::vector<Track> tracks;
  std::size_t values = 0;
  for (const auto& [key, by_process] : means) {
    const auto& [is_value, name, unit] = key;
    if (is_value && ++values > kMostValueTracks) break;
    Track& track = tracks.emplace_back(Track{name, unit});
    for (const auto& [process, own] : by_process) {
      const auto [curve, is_new] =
          track.curves.try_emplace(process == kNoId ? kNoId : group_of[process], slices);
      if (is_new || !is_value) own.AddTo(curve->second);
    }
  }
  return tracks;
}

}  // namespace stallprof::analysis
