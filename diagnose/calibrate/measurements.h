// What a calibration observed, before any conclusion is drawn from it.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "diagnose/calibrate/settings.h"

namespace stallprof::diagnose {

// One profiled copy, against the plain ones of its round. All times are CPU time.
struct Observation {
  double seconds = 0;        // With the launcher's.
  double plain_seconds = 0;  // For the same work.
  double program_seconds = 0;
  double launcher_seconds = 0;
  double sampler_seconds = 0;  // As the sampler timed itself, which leaves out the kernel's part.
  std::int64_t samples = 0;
  std::int64_t lost = 0;

  double overhead() const { return seconds / plain_seconds - 1; }
};

struct Series {
  Setting setting;
  std::vector<Observation> rounds;
};

// A built-in kernel, or the user's program. Every series has an observation for each control.
struct Subject {
  std::string name;
  std::vector<double> controls;  // The overhead of one plain copy against the other.
  Series baseline{Baseline(true)};
  Series without_heap{Baseline(false)};
  std::vector<Series> series;  // Those of an event are together, from its lowest rate up.
};

struct Measurements {
  // Empty for the built-in kernels, whose overheads leave out the start-up.
  std::vector<std::string> command;
  bool ran_together = true;
  std::vector<double> start_up_seconds;  // What `run` added to a program that does nothing.
  std::vector<Subject> subjects;
  std::vector<std::string> notes;
};

}  // namespace stallprof::diagnose
