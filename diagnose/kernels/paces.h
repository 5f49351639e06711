// The kernels that `stallprof calibrate` times. Each does turns of equal work for a set time, so
// that all copies on a core meet the same noise from the first turn to the last.
#pragma once

#include <string_view>

namespace stallprof::kernels {

// In the current directory. Each thread adds a byte to it once it has warmed up.
constexpr const char* kGateFile = "gate";

// Prints "START PARENT_CPU TURNS CPU" for the `seconds` of wall time after all the copies have
// reached the gate. PARENT_CPU is what its launcher had used by then, and all times are seconds.
// False if no kernel has that name.
bool MeasurePace(std::string_view kernel, long copies, double seconds);

}  // namespace stallprof::kernels
