// A worker's stack begins in the OpenMP runtime. Its paths are put under the one that opened its
// region instead, and every thread's lose the runtime's frames between two of the program's, so
// that all threads of a team have the same paths. PathRecorder does both, also in the handler.
#pragma once

#include <cstdint>
#include <span>

#include "recording/call_records.h"

namespace stallprof::sampler {

// The call path that opens a region. It is never changed or freed.
struct Origin {
  std::span<const recording::Frame> frames;  // Innermost first.
  bool complete;
};

// Valid when all zero.
struct Grafting {
  bool is_on;            // The thread has used OpenMP.
  const Origin* origin;  // Of the region that it is a worker in.
  // Once the worker has done its share. Until the region ends it may still run tasks.
  const recording::OpenCallRecord* last_barrier;

  const Origin* Current() const {
    return last_barrier != nullptr && last_barrier->HasEnded() ? nullptr : origin;
  }
};

}  // namespace stallprof::sampler
