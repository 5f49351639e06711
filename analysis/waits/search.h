// Replays a trace past every pattern.
#pragma once

#include "analysis/waits/totals.h"

namespace stallprof::analysis {

// If the trace is damaged, the selection's status says so.
FoundWaits FindWaits(const Selection& selection, const profile::CallLists& lists, bool compensates);

}  // namespace stallprof::analysis
