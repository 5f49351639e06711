// What was counted in some part of a run, and the time that it took.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "analysis/selection.h"

namespace stallprof::analysis {

inline double Seconds(std::int64_t nanoseconds) { return static_cast<double>(nanoseconds) / 1e9; }

struct Counts {
  struct Counter {
    double value = 0;
    double enabled_ns = 0;
    double running_ns = 0;
  };

  // A part that is made of samples gets each whole interval that ends in it. That is true to it
  // only if the interval began there too.
  struct Sampling {
    std::int64_t intervals = 0;
    std::int64_t steady = 0;
    std::vector<Counter> steady_counters;

    bool IsSteady() const { return 10 * steady >= 9 * intervals; }
  };

  std::vector<Counter> counters;       // By the catalog's ids; may be shorter.
  std::vector<profile::Tally> events;  // Likewise, of the sampled events.
  std::optional<Sampling> sampling;

  // See events::kClockNames. Those of a function are its CPU time, which the counters give.
  std::optional<double> seconds;
  std::optional<double> cpu_seconds;
  std::optional<double> thread_seconds;

  // The parts of those in which nothing was counted.
  struct Paused {
    double seconds = 0;
    double cpu_seconds = 0;
    double thread_seconds = 0;
  } paused;

  bool are_exact = false;  // They were read as the part began and ended.

  void Add(const profile::Count& count);
  void Add(const profile::Catalog& catalog, const profile::Interval& interval);
  void AddSteady(const profile::Catalog& catalog, const profile::Interval& interval);
  void Add(const profile::Total& total);
  Counts& operator+=(const Counts& other);

  // At the end: if nearly all intervals are steady, those stand in for the others.
  void Settle();
};

// All that passes the filters, from the most exact source that they allow.
Counts CountsOf(const Selection& selection);

// Its clocks alone.
Counts CountsOf(const profile::RegionTime& time);

// By the catalog's ids.
std::vector<Counts> CountsByThread(const Selection& selection);

// With the regions inside, over the chosen threads. The times are sums over threads.
std::vector<Counts> CountsByRegion(const Selection& selection);

// For `size` rows, where an interval or a sample whose path is p belongs to row_of[p] and, if
// `parent_of` is not empty, to that row's ancestors. kNoId is no row.
std::vector<Counts> CountsByRow(const Selection& selection, const std::vector<profile::Id>& row_of,
                                const std::vector<profile::Id>& parent_of, std::size_t size);

}  // namespace stallprof::analysis
