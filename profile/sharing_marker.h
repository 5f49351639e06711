// Flags the samples whose cache line threads fight over.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <span>
#include <vector>

#include "profile/contention.h"
#include "profile/model.h"
#include "profile/module_table.h"
#include "profile/pending_sample.h"

namespace stallprof::profile {

class SharingMarker {
 public:
  SharingMarker(const std::vector<Event>& events, CodeCache& code) : events_(events), code_(code) {}

  // `batch` is of `process`, placed and in order of time. `cache_bytes` is 0 if unknown.
  SharingSearch Mark(Id process, std::span<PendingSample> batch, std::uint64_t cache_bytes);

  struct Part {
    std::int64_t offset;  // From the sampled address.
    int bytes;
    bool stores;
  };

 private:
  const std::vector<Part>& FootprintOf(const PendingSample& pending);
  Touch TouchOf(const PendingSample& pending, std::int64_t timer);

  const std::vector<Event>& events_;
  CodeCache& code_;
  absl::flat_hash_map<CodeAddress, std::vector<Part>> footprints_;
};

}  // namespace stallprof::profile
