#include "profile/cache_filter.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <cmath>

#include "profile/contention.h"

namespace stallprof::profile {
namespace {

// The mean that gives this count or more once in a thousand times (Wilson and Hilferty).
double LeastPoissonMean(double count) {
  return count * std::pow(1 - 1 / (9 * count) - 3.09 / (3 * std::sqrt(count)), 3);
}

// A short run has too few samples to meet twice in a line, but they do in a page. The share of
// the accesses that go to pages not seen yet is about that of the samples alone in theirs (Good).
bool PagesFit(std::span<const RecoveredUse> uses, std::uint64_t cache_bytes) {
  constexpr std::uint64_t kPageBytes = 4096;
  constexpr std::ptrdiff_t kFewestSamples = 20;
  absl::flat_hash_map<std::uint64_t, int> by_page;
  for (const RecoveredUse& use : uses) {
    if (use.address_is_exact) ++by_page[use.address / kPageBytes];
  }
  const auto exact = std::ranges::count(uses, true, &RecoveredUse::address_is_exact);
  const auto alone =
      std::ranges::count_if(by_page, [](const auto& page) { return page.second == 1; });
  return exact >= kFewestSamples && alone <= exact / 10 &&
         by_page.size() * kPageBytes <= cache_bytes / 2;
}

void FilterByFootprint(std::span<RecoveredUse> uses, std::uint64_t cache_bytes) {
  absl::flat_hash_map<std::uint64_t, double> by_line;
  double exact = 0;
  for (const RecoveredUse& use : uses) {
    if (!use.address_is_exact) continue;
    ++by_line[use.address / kLineBytes];
    ++exact;
  }
  // A line that takes more than a cached line's share of the samples stays cached. Such lines are
  // judged apart, or a few of them would make a huge structure look small.
  const double cache_lines = static_cast<double>(cache_bytes) / kLineBytes;
  const double hot = 3 + 2 * exact / cache_lines;
  double count = 0;
  double pairs = 0;
  for (const auto& [line, samples] : by_line) {
    if (samples >= hot) continue;
    count += samples;
    pairs += samples * (samples - 1) / 2;
  }
  // n samples over L lines make n (n - 1) / 2L pairs, and a few come by chance. Without three
  // pairs to go by, a few stray samples follow the hot lines.
  const bool lines_fit = pairs >= 3
                             ? count * (count - 1) / (2 * LeastPoissonMean(pairs)) <= cache_lines
                             : exact > 0 && count <= exact / 20;
  const bool rest_fits = lines_fit || PagesFit(uses, cache_bytes);
  const bool all_fits = rest_fits && 2 * exact >= static_cast<double>(uses.size());
  for (RecoveredUse& use : uses) {
    if (use.address_is_exact ? rest_fits || by_line[use.address / kLineBytes] >= hot : all_fits) {
      use.stall = 0;
    }
  }
}

void FilterByLineOffset(std::span<RecoveredUse> uses) {
  struct Counts {
    double all = 0;
    double first_in_line = 0;
  };
  const auto streams = [](const RecoveredUse& use) {
    return use.stall != 0 && use.stride != 0 && std::abs(use.stride) < kLineBytes;
  };
  const auto is_first = [](const RecoveredUse& use) {
    return use.address / kLineBytes != (use.address - use.stride) / kLineBytes;
  };
  // Not by instruction: in an unrolled loop, one copy has all the first elements.
  absl::flat_hash_map<std::pair<const void*, std::int64_t>, Counts> by_stream;
  for (const RecoveredUse& use : uses) {
    if (!streams(use)) continue;
    Counts& counts = by_stream[{use.loop, use.stride}];
    ++counts.all;
    if (is_first(use)) ++counts.first_in_line;
  }
  // With a share m of misses and a share f of first elements: seen = m + (1 - m) f.
  for (RecoveredUse& use : uses) {
    if (!streams(use)) continue;
    const Counts& counts = by_stream[{use.loop, use.stride}];
    const double by_chance = static_cast<double>(std::abs(use.stride)) / kLineBytes;
    const double seen = counts.first_in_line / counts.all;
    const double misses = std::max((seen - by_chance) / (1 - by_chance), 0.0);
    use.stall = is_first(use) ? std::llround(kFullStall * misses / seen) : 0;
  }
}

}  // namespace

void FilterCacheHits(std::span<RecoveredUse> uses, double bucket_bytes, std::uint64_t cache_bytes) {
  if (bucket_bytes > 0 && bucket_bytes <= static_cast<double>(cache_bytes)) {
    for (RecoveredUse& use : uses) use.stall = 0;
    return;
  }
  FilterByFootprint(uses, cache_bytes);
  FilterByLineOffset(uses);
}

void FilterCacheHits(std::span<PendingSample> batch, absl::FunctionRef<double(BucketKey)> bytes_of,
                     std::uint64_t cache_bytes) {
  struct Group {
    std::vector<RecoveredUse> uses;
    std::vector<Sample*> samples;
  };
  absl::flat_hash_map<std::pair<std::int64_t, BucketKey>, Group> groups;
  for (PendingSample& pending : batch) {
    if (!pending.access || pending.address_is_measured ||
        (pending.sample.flags & Sample::kContended) != 0) {
      continue;
    }
    Group& group = groups[{pending.sample.event, pending.bucket}];
    group.uses.push_back({pending.access->address,
                          pending.access->kind != binary::RecoveredAccess::Kind::kNearby,
                          pending.loop, pending.stride});
    group.samples.push_back(&pending.sample);
  }
  for (auto& [key, group] : groups) {
    FilterCacheHits(group.uses, bytes_of(key.second),
                    cache_bytes != 0 ? cache_bytes : kUsualCacheBytes);
    for (std::size_t i = 0; i < group.uses.size(); ++i)
      group.samples[i]->stall = group.uses[i].stall;
  }
}

}  // namespace stallprof::profile
