// Which events are calibrated, and at which rates.
#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <vector>

#include "diagnose/event_probe.h"

namespace stallprof::diagnose {

constexpr const char* kTickTimer = "tick timer";

// One way to call `stallprof run`.
struct Setting {
  std::string event;
  std::string source;  // kTickTimer, "task-clock", "software" or "hardware".
  bool is_period = false;
  // Hertz, or one over the period: in either case, what the number of samples grows with.
  double density = 0;
  double least_density = 0;  // The range that this source serves.
  double most_density = 0;
  bool tracks_heap = true;

  std::string Rate() const;                  // As in f250 or 32K.
  std::string Label() const;                 // As in "250 Hz" or "1 in 32K".
  std::vector<std::string> Options() const;  // For `run`.
};

// The nearest density at or below this one whose rate has two significant digits.
double RoundedDown(double density, bool is_period);

struct ChosenEvent {
  std::string name;
  std::string source;  // "timer", "software" or "hardware".
  bool counts_time;
};

// Those that were named, which must all work here. With none, those of the usual ones that do, and
// a note on the others.
absl::StatusOr<std::vector<ChosenEvent>> ChooseEvents(const std::vector<std::string>& named,
                                                      events::Resolver& resolver, EventProbe& probe,
                                                      std::vector<std::string>& notes);

// So few samples that all its cost is fixed.
Setting Baseline(bool tracks_heap);

// These two go from the lowest rate to the highest. Rates that cannot be had get a note.
std::vector<Setting> Frequencies(const ChosenEvent& event, events::Resolver& resolver,
                                 std::vector<std::string>& notes);
// `events_per_second` is of CPU time, in the program that is to be measured.
std::vector<Setting> Periods(const ChosenEvent& event, double events_per_second,
                             std::vector<std::string>& notes);

}  // namespace stallprof::diagnose
