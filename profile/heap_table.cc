#include "profile/heap_table.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <array>
#include <map>

#include "profile/call_paths.h"
#include "profile/heap_estimator.h"
#include "profile/heap_sums.h"

namespace stallprof::profile {
namespace {

using Site = ProcessHeap::Site;
using Blocks = std::vector<const Block*>;
using Keys = absl::flat_hash_set<BucketKey>;

constexpr std::size_t kMostSitesInProcess = 256;
constexpr std::size_t kMostSitesInRun = 200;
constexpr std::size_t kMostCurves = 16;  // By peak, and as many by leaked bytes.
constexpr BucketKey kMinor = KeyOf(kUnplaced);

// The sites with the largest part of any one figure. Mappings are compared among themselves,
// because one reservation can dwarf a whole heap.
Keys MajorSites(std::span<const std::vector<Site>> heaps, std::size_t most) {
  constexpr std::size_t kAlwaysKept = 24;
  constexpr double kNegligible = 0.001;
  using Figures = std::array<double, 4>;
  std::map<std::pair<BucketKey, bool>, Figures> by_site;
  std::array<Figures, 2> totals{};
  const auto add = [&](const Site& site) {
    const HeapUse& use = site.row.use;
    const Figures figures = {use.allocations.value, use.bytes.value, use.peak.value,
                             use.leaked.value};
    for (std::size_t i = 0; i < figures.size(); ++i) {
      totals[site.row.is_mapping ? 1 : 0][i] += figures[i];
      if (site.key != kMinor) by_site[{site.key, site.row.is_mapping}][i] += figures[i];
    }
  };
  for (const std::vector<Site>& sites : heaps) std::ranges::for_each(sites, add);
  std::vector<std::pair<double, BucketKey>> ranked;
  for (const auto& [site, figures] : by_site) {
    double part = 0;
    for (std::size_t i = 0; i < figures.size(); ++i) {
      part = std::max(part, figures[i] / std::max(totals[site.second ? 1 : 0][i], 1.0));
    }
    ranked.emplace_back(part, site.first);
  }
  std::ranges::stable_sort(ranked, std::greater(), [](const auto& entry) { return entry.first; });
  Keys major;
  for (const auto& [part, key] : ranked) {
    if (major.size() >= (part < kNegligible ? kAlwaysKept : most)) break;
    major.insert(key);
  }
  return major;
}

std::vector<Site> SumMinorSites(std::vector<Site> sites, const Keys& major) {
  std::vector<Site> kept;
  std::map<bool, HeapSite> minor;
  for (Site& site : sites) {
    const HeapSite& row = site.row;
    if (major.contains(site.key)) {
      kept.push_back(std::move(site));
      continue;
    }
    HeapSite& sum = minor[row.is_mapping];
    sum.is_mapping = row.is_mapping;
    sum.use.tracked += row.use.tracked;
    // Each error allows for a block that went unseen, and the sum need do that only once.
    const auto add = [](Estimate& total, const Estimate& part) {
      const double error = std::max(total.error, part.error);
      total += {part.value, std::min(part.error, 2 * part.value)};
      total.error = std::max(total.error, error);
    };
    add(sum.at_peak, row.at_peak);
    add(sum.use.allocations, row.use.allocations);
    add(sum.use.bytes, row.use.bytes);
    add(sum.use.leaked, row.use.leaked);
  }
  for (const auto& [is_mapping, sum] : minor) kept.push_back({kMinor, sum});
  return kept;
}

// A lost record may have been the allocation or the free of any block.
void AllowForLosses(std::int64_t lost, HeapUse& use) {
  if (lost == 0 || use.tracked == 0) return;
  const double blocks = static_cast<double>(lost) / static_cast<double>(use.tracked);
  use.allocations.error += std::min(blocks, 1.0) * use.allocations.value;
  for (Estimate* bytes : {&use.bytes, &use.peak, &use.leaked}) {
    bytes->error += std::min(blocks, 1.0) * bytes->value;
  }
}

double Threshold(const std::vector<Site>& sites, Estimate HeapUse::*figure) {
  std::vector<double> values(kMostCurves + 1);
  for (const Site& site : sites) values.push_back((site.row.use.*figure).value);
  std::ranges::sort(values, std::greater());
  return values[kMostCurves];
}

// Start-up and waiting hide the growth of a short or bursty run. A leak amid much that is freed
// still keeps pace with the bytes that the process allocates.
bool GrowsWithTurnover(BucketKey site, double leaked_bytes, const Blocks& allocated,
                       const WholeHeap& whole) {
  const double all_bytes = whole.use.bytes.value;
  if (leaked_bytes <= 0 || all_bytes < 10 * leaked_bytes) return false;
  Curve curve;
  double so_far = 0;
  std::uint64_t first_ns = Block::kNever;
  std::uint64_t last_ns = 0;
  for (const Block* block : allocated) {
    if (block->is_inherited) continue;
    const double bytes = block->weight * static_cast<double>(block->bytes);
    so_far += bytes;
    if (block->bucket != site || block->died_ns != Block::kNever) continue;
    const double slice = std::min(so_far / all_bytes * kCurveSlices, kCurveSlices - 1.0);
    curve[static_cast<std::size_t>(slice)].value += bytes;
    first_ns = std::min(first_ns, block->born_ns);
    last_ns = block->born_ns;
  }
  for (std::size_t i = 1; i < curve.size(); ++i) curve[i].value += curve[i - 1].value;
  const std::uint64_t life_ns = static_cast<std::uint64_t>(whole.end_ns) - whole.start_ns;
  return last_ns >= first_ns && last_ns - first_ns >= life_ns / 3 &&
         GrowsSteadily(curve, leaked_bytes);
}

}  // namespace

void HeapTable::NotePath(BucketKey site, std::span<const CodeAddress> frames, double bytes) {
  SitePath& path = paths_[site];
  if (bytes > path.bytes) path = {{frames.begin(), frames.end()}, bytes};
}

ProcessHeap ProcessHeap::Of(const ProcessLog& log, const Heap& heap, std::int64_t clock_offset_ns) {
  Blocks allocated;
  Blocks mapped;
  std::map<BucketKey, Blocks> by_site;
  const std::uint64_t start_ns = log.start->time_ns;
  std::uint64_t end_ns = std::max(start_ns, log.last_seen_ns);
  for (const Block& block : heap.blocks()) {
    // What an allocator maps is counted when it hands it out.
    if (block.is_name || block.is_file || (block.is_mapping && block.bucket == kMinor)) continue;
    (block.is_mapping ? mapped : allocated).push_back(&block);
    by_site[block.bucket].push_back(&block);
    end_ns = std::max(end_ns, block.died_ns == Block::kNever ? block.born_ns : block.died_ns);
  }
  const Sparseness sparseness(allocated);
  const HeapEstimator all(allocated, sparseness);
  WholeHeap row{.start_ns = static_cast<std::int64_t>(start_ns + clock_offset_ns),
                .end_ns = static_cast<std::int64_t>(end_ns + clock_offset_ns),
                .unseen_bytes = sparseness.UnseenBytes(),
                .mapped_bytes = HeapEstimator(mapped, sparseness).Use().peak.value,
                .use = all.Use()};
  using recording::LossRecord;
  for (const LossRecord& loss : log.losses) {
    if (loss.cause == LossRecord::kHeapRecords) row.lost_records += std::int64_t(loss.count);
    row.cut_short |= loss.cause == LossRecord::kSandboxed || loss.cause == LossRecord::kRingDamaged;
  }
  row.use.live = EncodeCurve(all.LiveBytes(start_ns, end_ns));
  AllowForLosses(row.lost_records, row.use);

  std::vector<Site> sites;
  for (const auto& [key, blocks] : by_site) {
    const HeapEstimator estimator(blocks, sparseness);
    HeapSite site{.is_mapping = blocks.front()->is_mapping, .use = estimator.Use()};
    if (!site.is_mapping) site.at_peak = estimator.BytesAt(all.peak_moment());
    AllowForLosses(row.lost_records, site.use);
    sites.push_back({key, site});
  }
  const Keys major = MajorSites({&sites, 1}, kMostSitesInProcess);
  sites = SumMinorSites(std::move(sites), major);
  sites.shrink_to_fit();
  const double least_peak = Threshold(sites, &HeapUse::peak);
  const double least_leak = Threshold(sites, &HeapUse::leaked);
  for (Site& site : sites) {
    HeapUse& use = site.row.use;
    if (site.key != kMinor && (use.peak.value >= least_peak || use.leaked.value > least_leak)) {
      const Curve curve = HeapEstimator(by_site[site.key], sparseness).LiveBytes(start_ns, end_ns);
      use.live = EncodeCurve(curve);
      site.row.grows = GrowsSteadily(curve, use.leaked.value) ||
                       GrowsWithTurnover(site.key, use.leaked.value, allocated, row);
    }
  }
  return {std::move(row), std::move(sites)};
}

void ProcessHeap::NoteUses(std::span<const PendingSample> batch, Heap& heap) {
  const auto life_ns = static_cast<std::uint64_t>(whole.end_ns) - whole.start_ns;
  absl::flat_hash_map<BucketKey, HeapSite*> growing;
  for (Site& site : sites) {
    if (site.row.grows) growing[site.key] = &site.row;
  }
  if (growing.empty()) return;
  for (const PendingSample& pending : batch) {
    if (!pending.access) continue;
    heap.MoveTo(pending.recorded_ns);
    const Block* block = heap.BlockAt(pending.access->address);
    if (block == nullptr) block = heap.MappingAt(pending.access->address);
    if (block == nullptr || pending.recorded_ns - block->born_ns < life_ns / 8) continue;
    if (const auto site = growing.find(block->bucket); site != growing.end()) {
      ++site->second->late_samples;
    }
  }
}

void HeapTable::Add(Id process, ProcessHeap heap) {
  heap.whole.process = process;
  catalog_.usage_rows.heaps.push_back(std::move(heap.whole));
  sites_.push_back(std::move(heap.sites));
}

void HeapTable::Finish(absl::FunctionRef<void(const HeapSite&)> write) {
  const Keys major = MajorSites(sites_, kMostSitesInRun);
  HeapSums sums(catalog_, std::vector(sites_.size(), true));
  absl::flat_hash_map<BucketKey, Id> path_ids;
  CallPaths tree;
  for (Id heap = 0; heap < sites_.size(); ++heap) {
    for (Site& site : SumMinorSites(std::move(sites_[heap]), major)) {
      site.row.heap = heap;
      if (site.key != kMinor) {
        const auto [path, is_new] = path_ids.try_emplace(site.key);
        if (is_new) {
          const Id node = tree.Add(paths_[site.key].frames, /*complete=*/true, /*in_kernel=*/false);
          tree.Name(code_);
          path->second = tree.PathOf(node);
        }
        site.row.bucket = buckets_.Use(site.key);
        site.row.path = path->second;
      }
      write(site.row);
      sums.Add(site.row);
    }
  }
  catalog_.usage_rows.heap_totals = sums.Sites();
}

}  // namespace stallprof::profile
