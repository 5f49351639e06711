// Samples a node until it is told to stop, and sends what it sees to the stores.
#pragma once

#include <absl/status/status.h>

#include <optional>

#include "fleet/sender.h"
#include "fleet/settings.h"

namespace stallprof::fleet {

// Ends after `duration_ns`, or at SIGINT, SIGTERM or SIGHUP. It fails only as it starts. Errands
// may still be running afterwards, so the process must then end without its static destructors.
absl::Status RunAgent(const Settings& settings, std::optional<std::int64_t> duration_ns,
                      const Log& log);

}  // namespace stallprof::fleet
