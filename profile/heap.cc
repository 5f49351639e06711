#include "profile/heap.h"

#include <algorithm>
#include <set>

namespace stallprof::profile {
namespace {

constexpr std::uint64_t kNever = Block::kNever;
constexpr std::uint64_t kRecentNs = 50'000'000;

// On each side of an address. 64 find a site that has one block in a hundred often enough.
constexpr std::size_t kNeighbours = 64;
constexpr std::size_t kClosestNeighbours = 4;
constexpr std::uint64_t kReachBytes = std::uint64_t{4} << 20;
// With neighbours on one side only, the address may lie beyond the end of the heap.
constexpr std::uint64_t kOneSidedReachBytes = 4 * recording::kHeapRegionBytes;

struct Neighbour {
  std::uint64_t distance;
  BucketKey bucket;
};

BucketKey MostFrequentNearby(const std::vector<Neighbour>& below,
                             const std::vector<Neighbour>& above) {
  std::vector<Neighbour> closest;
  std::ranges::merge(below, above, std::back_inserter(closest), {}, &Neighbour::distance,
                     &Neighbour::distance);
  closest.resize(std::min(closest.size(), 2 * kClosestNeighbours));
  return std::ranges::max_element(closest, {},
                                  [&closest](const Neighbour& neighbour) {
                                    return std::ranges::count(closest, neighbour.bucket,
                                                              &Neighbour::bucket);
                                  })
      ->bucket;
}

}  // namespace

Heap::Heap(std::vector<HeapEvent> events, std::vector<Block> inherited, std::uint64_t page_bytes,
           absl::FunctionRef<BucketKey(const HeapEvent&)> bucket_of) {
  using enum HeapEvent::Kind;
  for (Block& block : inherited) {
    block.born_ns = 0;
    block.is_inherited = true;
    Add(block);
  }
  std::ranges::stable_sort(events, {}, &HeapEvent::time_ns);
  for (const HeapEvent& event : events) {
    const bool is_name = event.kind == kName || event.kind == kUnname;
    const bool is_mapping = !is_name && event.kind != kAllocate && event.kind != kFree;
    const std::uint64_t bytes =
        is_mapping ? (event.bytes + page_bytes - 1) / page_bytes * page_bytes : event.bytes;
    if (event.kind == kFree) Free(event.address, event.time_ns);
    if (bytes == 0 || event.address + bytes < event.address) continue;
    EndOverlapping(live_names_, event.address, bytes, event.time_ns);
    if (!is_name) {  // Also ends a block whose free was never seen.
      EndOverlapping(is_mapping ? live_mappings_ : live_blocks_, event.address, bytes,
                     event.time_ns);
    }
    if (event.kind == kUnmap || event.kind == kUnname) continue;
    Add({event.address, bytes, event.time_ns, kNever, bucket_of(event), event.stream, event.weight,
         is_mapping, event.in_fresh_region, is_name, event.kind == kMapFile});
  }
  FindPeaks();
}

void Heap::Add(const Block& block) {
  blocks_.push_back(block);
  blocks_.back().died_ns = kNever;
  Apply(changes_.emplace_back(
            Change{block.born_ns, static_cast<std::uint32_t>(blocks_.size() - 1), true}),
        true);
}

void Heap::End(std::uint32_t block, std::uint64_t time_ns) {
  blocks_[block].died_ns = time_ns;
  Apply(changes_.emplace_back(Change{time_ns, block, false}), true);
}

void Heap::Free(std::uint64_t address, std::uint64_t time_ns) {
  if (const auto named = live_names_.find(address); named != live_names_.end()) {
    End(named->second, time_ns);
  }
  const auto live = live_blocks_.find(address);
  if (live == live_blocks_.end()) return;
  const std::uint32_t block = live->second;
  EndOverlapping(live_names_, address, blocks_[block].bytes, time_ns);
  End(block, time_ns);
}

void Heap::EndOverlapping(Index& live, std::uint64_t address, std::uint64_t bytes,
                          std::uint64_t time_ns) {
  const std::uint64_t end = address + bytes;
  for (auto after = live.lower_bound(end); after != live.begin(); after = live.lower_bound(end)) {
    const std::uint32_t index = std::prev(after)->second;
    Block old = blocks_[index];
    if (old.end() <= address) return;
    End(index, time_ns);
    if (!old.is_mapping && !old.is_name) continue;
    // The parts of a mapping or a name outside the range live on.
    const auto keep = [&](std::uint64_t from, std::uint64_t to) {
      if (from < to)
        Add({from, to - from, time_ns, kNever, old.bucket, old.stream, 1, old.is_mapping, false,
             old.is_name, old.is_file, old.is_inherited, true});
    };
    keep(old.address, address);
    keep(end, old.end());
  }
}

void Heap::Apply(const Change& change, bool forwards) {
  const Block& block = blocks_[change.block];
  Index& live = block.is_name ? live_names_ : block.is_mapping ? live_mappings_ : live_blocks_;
  if (change.is_birth == forwards) {
    live[block.address] = change.block;
    if (block.StandsForOthers()) live_witnesses_[block.address] = change.block;
  } else {
    live.erase(block.address);
    if (block.StandsForOthers()) live_witnesses_.erase(block.address);
  }
  if (block.StandsForOthers() && block.bytes >= recording::kHeapRegionBytes) {
    recent_[block.address] = change.block;
  }
  applied_ += forwards ? 1 : -1;
}

void Heap::FindPeaks() {
  struct Live {
    double bytes = 0;
    double blocks = 0;
    double regions = 0;
    int estimates = 0;
  };
  absl::flat_hash_map<BucketKey, Live> by_bucket;
  for (const Change& change : changes_) {
    const Block& block = blocks_[change.block];
    const int sign = change.is_birth ? 1 : -1;
    const bool is_estimate = block.StandsForOthers();
    // A large block that comes and goes is tracked rarely, but is there only once at a time.
    const double weight = block.bytes >= recording::kHeapRegionBytes && block.died_ns != kNever &&
                                  block.died_ns - block.born_ns < kRecentNs
                              ? 1
                              : block.weight;
    Live& live = by_bucket[block.bucket];
    live.bytes += sign * weight * static_cast<double>(block.bytes);
    live.blocks += sign * weight;
    live.regions += is_estimate && block.in_fresh_region ? sign : 0;
    live.estimates += weight > 1.05 ? sign : 0;
    Peak& peak = peaks_[block.bucket];
    if (live.bytes > peak.size.bytes) peak.size = {live.bytes, live.blocks, live.estimates > 0};
    peak.spread_bytes =
        std::max({peak.spread_bytes, live.bytes, live.regions * recording::kHeapRegionBytes});
  }
}

std::vector<Block> Heap::AliveAt(std::uint64_t time_ns) const {
  std::vector<Block> alive;
  std::ranges::copy_if(blocks_, std::back_inserter(alive),
                       [time_ns](const Block& block) { return block.IsAliveAt(time_ns); });
  return alive;
}

void Heap::MoveTo(std::uint64_t time_ns) {
  while (applied_ > 0 && changes_[applied_ - 1].time_ns > time_ns) {
    Apply(changes_[applied_ - 1], false);
  }
  while (applied_ < changes_.size() && changes_[applied_].time_ns <= time_ns) {
    Apply(changes_[applied_], true);
  }
  now_ns_ = time_ns;
}

const Block* Heap::Lookup(const Index& index, std::uint64_t address) const {
  const auto after = index.upper_bound(address);
  if (after == index.begin()) return nullptr;
  const Block& block = blocks_[std::prev(after)->second];
  return block.Holds(address) ? &block : nullptr;
}

const Block* Heap::NameAt(std::uint64_t address) const { return Lookup(live_names_, address); }

const Block* Heap::BlockAt(std::uint64_t address) const { return Lookup(live_blocks_, address); }

const Block* Heap::MappingAt(std::uint64_t address) const {
  return Lookup(live_mappings_, address);
}

const Block* Heap::NextBlockOf(std::uint32_t stream) const {
  constexpr std::size_t kMaxChanges = 256;  // Other threads' that may come between.
  for (std::size_t i = applied_; i < changes_.size() && i < applied_ + kMaxChanges; ++i) {
    const Block& block = blocks_[changes_[i].block];
    if (changes_[i].is_birth && !block.is_mapping && !block.is_name && block.stream == stream) {
      return &block;
    }
  }
  return nullptr;
}

const Block* Heap::RecentBlockAt(std::uint64_t address) const {
  const Block* block = Lookup(recent_, address);
  return block != nullptr && block->died_ns <= now_ns_ && now_ns_ - block->died_ns < kRecentNs
             ? block
             : nullptr;
}

std::optional<Surroundings> Heap::SurroundingsOf(std::uint64_t address) const {
  // Inside a mapping, only an allocator that carves up that very mapping has a say.
  const Block* mapping = MappingAt(address);
  const auto collect = [&](auto from, const auto& to) {
    std::vector<Neighbour> side;
    for (; from != to && side.size() < kNeighbours; ++from) {
      const std::uint64_t distance =
          std::max(from->first, address) - std::min(from->first, address);
      if (distance > kReachBytes || (mapping != nullptr && !mapping->Holds(from->first))) break;
      side.push_back({distance, blocks_[from->second].bucket});
    }
    return side;
  };
  const auto after = live_witnesses_.upper_bound(address);
  const std::vector<Neighbour> below =
      collect(std::make_reverse_iterator(after), live_witnesses_.rend());
  const std::vector<Neighbour> above = collect(after, live_witnesses_.end());
  const auto is_close = [](const std::vector<Neighbour>& side) {
    return !side.empty() && side[0].distance <= kOneSidedReachBytes;
  };
  if ((below.empty() || above.empty()) && !is_close(below) && !is_close(above)) return std::nullopt;

  const BucketKey nearest = MostFrequentNearby(below, above);
  std::set<BucketKey> mixed = {nearest};
  if (!below.empty()) mixed.insert(below[0].bucket);
  if (!above.empty()) mixed.insert(above[0].bucket);
  for (const Neighbour& neighbour : below) {
    if (!mixed.contains(neighbour.bucket) &&
        std::ranges::find(above, neighbour.bucket, &Neighbour::bucket) != above.end()) {
      mixed.insert(neighbour.bucket);
    }
  }
  return Surroundings{nearest, {mixed.begin(), mixed.end()}};
}

}  // namespace stallprof::profile
