// What a process and its host have in use at this moment, from /proc.
#pragma once

#include <cstdint>
#include <optional>

#include "recording/call_records.h"

namespace stallprof::collect {

// Nothing if the process has ended.
std::optional<recording::LoadRecord> ReadLoad(std::uint32_t pid);

}  // namespace stallprof::collect
