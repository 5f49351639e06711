#include "sampler/region_counters.h"

#include "sampler/thread.h"

namespace stallprof::sampler {

std::uint32_t RegionCounters::Gather(ThreadState& state, Mode mode) {
  static_assert(recording::kMaxSources <= 32);
  std::uint32_t unread = 0;
  std::uint32_t groups_seen = 0;
  for (std::size_t i = 0; i < process.config.source_count; ++i) {
    PerfSource& source = state.perf_sources[i];
    const recording::SourceConfig* config = source.config();
    if (config == nullptr || config->counted == 0 || source.descriptor_error() != 0) continue;
    Reading change{};
    if (!source.SinceLastRead(change)) {
      unread |= 1U << i;
      continue;
    }
    // The sources for two kinds of core are enabled through the same time.
    if ((groups_seen & (1U << config->group)) != 0) change[0] = 0;
    groups_seen |= 1U << config->group;
    for (std::size_t word = 0; mode == Mode::kAdd && word < 2U + config->counted; ++word) {
      totals_[config->first_reading + word] += change[word];
    }
  }
  return unread;
}

const Readings& RegionCounters::Read(ThreadState& state) {
  const std::uint32_t unread = Gather(state, Mode::kAdd);
  if (unread == 0) return totals_;
  state.keeps_descriptors = true;
  if (RingAccess ring(state); ring) {
    for (std::size_t i = 0; i < process.config.source_count; ++i) {
      if ((unread & (1U << i)) != 0) RestartSource(ring, i);
    }
  }
  Gather(state, Mode::kDrop);
  return totals_;
}

}  // namespace stallprof::sampler
