// What the viewer's timeline draws of a trace: the longest calls, and some of the messages.
#pragma once

#include <string>
#include <vector>

#include "analysis/page/lanes.h"
#include "analysis/trace/clocks.h"

namespace stallprof::analysis {

struct TraceMarks {
  struct Span {
    profile::Id lane;
    profile::Id site;
    std::int64_t begin_ns;
    std::int64_t end_ns;
  };

  // From the start of the send to the end of the receive.
  struct Arrow {
    profile::Id from_lane;
    profile::Id to_lane;
    std::int64_t begin_ns;
    std::int64_t end_ns;
  };

  std::vector<Span> calls;  // By lane and beginning, each before those inside it.
  std::vector<Arrow> messages;
  std::vector<std::string> notes;
};

TraceMarks MarkTrace(const Selection& selection, const profile::CallLists& lists,
                     const Clocks& clocks, const Lanes& lanes);

}  // namespace stallprof::analysis
