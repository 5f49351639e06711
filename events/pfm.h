// libpfm4, behind a wall: its headers define their own perf_event_attr, which clashes with Linux's.
#pragma once

#include <absl/status/status.h>

#include <cstddef>
#include <string>
#include <vector>

namespace stallprof::events {

// Fills a zeroed perf_event_attr for user mode, unless `name` asks for another. NotFound if no
// event has that name.
absl::Status EncodeWithPfm(const std::string& name, void* attributes, std::size_t bytes);

// perf's generic names, and this CPU's events with and without each of their unit masks.
std::vector<std::string> PfmEventNames();

}  // namespace stallprof::events
