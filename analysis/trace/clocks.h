// Puts the times of all processes on the clock of the lowest rank.
#pragma once

#include <cmath>
#include <string>
#include <vector>

#include "analysis/trace/clock_line.h"
#include "profile/call_rows.h"
#include "profile/profile.h"

namespace stallprof::analysis {

// Of one process. The whole numbers keep the doubles small, however wrong its wall clock was.
struct ProcessClock {
  profile::Id domain = 0;  // Those of one domain read the same clock.
  std::int64_t shift_ns = 0;
  std::int64_t origin_ns = 0;  // Where the line's time is 0, after the shift.
  ClockLine line;

  std::int64_t Align(std::int64_t time_ns) const {
    const std::int64_t shifted_ns = time_ns + shift_ns;
    return shifted_ns + std::llround(line.At(static_cast<double>(shifted_ns - origin_ns)));
  }
  std::int64_t Recorded(std::int64_t aligned_ns) const {
    const double correction_ns = line.At(static_cast<double>(aligned_ns - origin_ns));
    return aligned_ns - std::llround(correction_ns / (1 + line.drift)) - shift_ns;
  }
};

struct Clocks {
  std::vector<ProcessClock> of_process;
  std::int64_t uncertainty_ns = 0;  // Between domains; an estimate.
  // A receive that ends up to this long before its send is moved. Beyond that, the two are more
  // likely to have been paired wrongly.
  std::int64_t most_repair_ns = 0;
  std::vector<std::string> notes;

  std::int64_t Align(profile::Id process, std::int64_t time_ns) const {
    return process == profile::kNoId ? time_ns : of_process[process].Align(time_ns);
  }
};

// From the trace's own messages and collectives. Damage is left for the next reader to find.
Clocks AlignClocks(const profile::Profile& profile, const profile::CallLists& lists);

}  // namespace stallprof::analysis
