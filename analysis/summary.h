// The figures of a whole run, and what the first screen says.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "analysis/advice/advice.h"
#include "analysis/heap_figures.h"
#include "analysis/metrics.h"
#include "analysis/parallel.h"
#include "analysis/selection.h"
#include "analysis/table.h"

namespace stallprof::analysis {

// In seconds. Blocked is the rest of a thread's life: asleep, or waiting for a core.
struct ThreadTimes {
  double user = 0;
  double kernel = 0;
  double blocked = 0;
  std::int64_t threads = 0;  // In a sum.
};

ThreadTimes TimesOf(const profile::Thread& thread);

// Libraries start threads that sleep all their life, and would make any program look blocked.
inline bool IsIdle(const ThreadTimes& times) {
  return times.user + times.kernel < times.blocked / 100;
}

// The sum over the selection's threads that are not idle, or over all if each is.
ThreadTimes WorkingTimes(const Selection& selection);

// Whatever the filters.
struct RunFigures {
  std::int64_t processes = 0;  // An exec makes no new one.
  std::int64_t samples = 0;
  std::vector<std::int64_t> samples_by_event;
  double wall_seconds = 0;
  std::optional<double> complete_stacks;
  // The profiler's CPU time over the program's own. Without the estimate of what cannot be timed,
  // it is a lower bound.
  std::optional<double> overhead;
  bool overhead_is_bound = false;
};

RunFigures FiguresOf(const profile::Profile& profile);

// The run's own notes, and those that any view of this selection needs.
std::vector<std::string> GeneralNotes(const Selection& selection);

struct FirstScreen {
  ThreadTimes times;  // Without the idle threads.
  std::int64_t idle_threads = 0;
  Table data;  // The costliest real structures.
  Table code;  // The costliest functions and loops.
  std::optional<ParallelFigures> parallel;
  Table mpi;      // The longest calls. Their samples are left out of `data` and `code`.
  Table regions;  // The longest, if the program marked any.
  std::vector<std::pair<Metrics::Metric, Figure>> metrics;  // The few that matter most, if counted.
  double no_wait_share = 0;
  double unknown_share = 0;
  std::vector<Advice> findings;  // The best few.
  std::vector<std::string> notes;
};

FirstScreen MakeFirstScreen(const Selection& selection);

}  // namespace stallprof::analysis
