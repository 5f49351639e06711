// The agent's own figures, as Prometheus text.
#pragma once

#include <string>
#include <vector>

#include "fleet/agent/digest_cache.h"
#include "fleet/sender.h"

namespace stallprof::fleet {

struct SampleFigures {
  std::int64_t samples = 0;
  std::int64_t truncated = 0;
  std::int64_t lost_records = 0;
};

struct Health {
  SampleFigures sampled;
  double hertz = 0;
  double cpu_seconds = 0;
  double memory_bytes = 0;
  std::size_t processes = 0;
  int errands = 0;
  bool is_counting = false;
  std::int64_t counter_handovers = 0;
  DigestCache::Figures digests;
  Spool::Figures spool;
  std::vector<Sender::Figures> stores;

  std::string Text() const;
};

double OwnCpuSeconds();  // With its helpers'.
double OwnMemoryBytes();

}  // namespace stallprof::fleet
