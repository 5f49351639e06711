// Recovers the data address of a timer sample from its registers.
//
// An interrupt is taken when the oldest instruction retires, so a sample lands just after the
// access that stalled. docs/data.md gives the method and its limits.
#pragma once

#include <cstdint>

#include "binary/x86_64/function_code.h"
#include "binary/x86_64/replay.h"

namespace stallprof::binary::x86_64 {

struct RecoveredAccess {
  enum class Kind {
    kNotMemory,
    kAmbiguous,    // Several instructions lead here, and they disagree.
    kLost,         // The access overwrote its own address.
    kExact,        // `address` is the one accessed.
    kNearby,       // `address`, or else `other`, lies in the same structure.
    kEither,       // A string instruction used both `address` and `other`.
    kThreadLocal,  // `address` is an offset from the thread pointer.
  };
  Kind kind;
  std::uint64_t address = 0;
  std::uint64_t other = 0;
  std::uint64_t instruction = 0;  // The one that made the access.
  std::int64_t stride = 0;        // Of that instruction in its loop; 0 if unknown.
  bool stores = false;
};

// `pc` is where the sample landed, as the file numbers it.
RecoveredAccess RecoverAccess(const FunctionCode& code, std::uint64_t pc,
                              const MachineState& state);

}  // namespace stallprof::binary::x86_64
