// The sampler's life in one program image: joining the launcher's segment, and forks.
#pragma once

#include <cstdint>

#include "recording/segment.h"

namespace stallprof::sampler {

struct Process {
  recording::SegmentHeader* segment;
  std::uint32_t pid;
  std::uint32_t serial;
  std::uint64_t start_cpu_ns;  // Not 0 after an exec.
  bool start_attempted;
  bool visible_to_launcher;  // They share a PID namespace.
  bool has_perf_sources;
  // In a page that the kernel clears in a child, however the child was made. A child that came by
  // a raw clone must not write to its parent's rings.
  const volatile bool* sampling;
  recording::SamplerConfig config;  // A copy, out of reach of other processes.
};

extern constinit Process process __attribute__((visibility("hidden")));

// Safe anywhere.
inline bool IsSampling() { return *process.sampling; }

// Only while IsSampling.
inline bool IsPaused() { return process.segment->pause.IsOn(); }

inline bool UsesPapi() { return process.config.papi_event_count != 0; }

// Whether the caller is a child of vfork or of a raw clone, which may share the parent's memory.
bool IsUnknownChild();

// Starts sampling the calling thread, if a launcher is named in the environment. Does nothing
// the second time.
void StartProcess(char** environment);

// Called in the child of a fork.
void RestartInChild();

// For good, in this process and its forks.
void StopForSandbox();

void WakeLauncher();

}  // namespace stallprof::sampler
