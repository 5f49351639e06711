#include "simulate/model/hierarchy.h"

namespace stallprof::simulate {

Hierarchy::Hierarchy(const Machine& machine, const Hierarchy* sibling) {
  for (std::size_t index = 0; index < kCacheLevels; ++index) {
    if (!machine.levels[index]) continue;
    const Level& level = *machine.levels[index];
    stages_.push_back(
        {index,
         level.is_shared && sibling != nullptr ? sibling->stages_[stages_.size()].cache
                                               : std::make_shared<Cache>(level),
         level.prefetches_streams || level.prefetches_strides ? std::make_unique<Prefetcher>(level)
                                                              : nullptr});
  }
  const std::optional<Level>& tlb = machine.levels[kTlb];
  if (tlb) tlb_ = std::make_unique<Cache>(*tlb);
  if (stages_.empty()) return;
  const Level& first = stages_[0].cache->level();
  if (stages_.size() > 1) {
    code_ = std::make_unique<Cache>(Level{first.bytes, first.ways, first.line_bytes});
  }
  if (code_ != nullptr) front_.code = code_->front();
  if (tlb) front_.tlb = tlb_->front();
  if (!tlb || (front_.tlb.tags != nullptr && tlb->line_bytes >= first.line_bytes)) {
    front_.first = stages_[0].cache->front();
  }
}

void Hierarchy::Access(std::uint64_t instruction, std::uint64_t address, std::uint64_t bytes,
                       bool is_store, Traffic& traffic) {
  if (tlb_ != nullptr) {
    bool misses = false;
    bool is_cold = false;
    const std::uint64_t last = tlb_->LineOf(address + bytes - 1);
    for (std::uint64_t page = tlb_->LineOf(address); page <= last; ++page) {
      const Cache::Use use = tlb_->Touch(page, 0, /*allocates=*/true);
      misses |= !use.is_hit;
      is_cold |= use.is_cold;
    }
    traffic.levels[kTlb].misses += misses ? 1 : 0;
    traffic.levels[kTlb].cold_misses += is_cold ? 1 : 0;
  }
  if (!stages_.empty()) Descend(0, instruction, address, bytes, is_store, traffic);
}

// A store `writes` down to the first write-back level. Below that it only fetches its line.
void Hierarchy::Descend(std::size_t stage, std::uint64_t instruction, std::uint64_t address,
                        std::uint64_t bytes, bool writes, Traffic& traffic) {
  const Stage& here = stages_[stage];
  Cache& cache = *here.cache;
  const bool passes = writes && cache.level().writes_through;
  bool misses = false;
  bool is_cold = false;
  bool is_new = false;
  const std::uint64_t last = cache.LineOf(address + bytes - 1);
  for (std::uint64_t line = cache.LineOf(address); line <= last; ++line) {
    const Cache::Use use = cache.Touch(line, writes && !passes ? Cache::kDirty : std::uint64_t{0},
                                       /*allocates=*/!passes);
    misses |= !use.is_hit;
    is_cold |= use.is_cold;
    is_new |= use.was_prefetched;
    if (use.written_back) WriteBack(stage, cache.AddressOf(*use.written_back), traffic);
  }
  if (misses) {
    ++traffic.levels[here.level].misses;
    traffic.levels[here.level].cold_misses += is_cold ? 1 : 0;
  }
  if ((misses || passes) && stage + 1 < stages_.size()) {
    ++traffic.levels[stages_[stage + 1].level].accesses;
    Descend(stage + 1, instruction, address, bytes, passes, traffic);
  }
  if (here.prefetcher == nullptr) return;
  for (const std::uint64_t wanted :
       here.prefetcher->Watch(instruction, address, misses || is_new)) {
    if (static_cast<std::int64_t>(wanted) < 0 || cache.Has(cache.LineOf(wanted))) continue;
    ++traffic.levels[here.level].prefetches;
    Fill(stage, wanted, Cache::kPrefetched, traffic);
  }
}

// The line goes to the first write-back level below that has it, and displaces nothing.
void Hierarchy::WriteBack(std::size_t stage, std::uint64_t address, Traffic& traffic) {
  ++traffic.levels[stages_[stage].level].writebacks;
  while (++stage < stages_.size()) {
    Cache& cache = *stages_[stage].cache;
    if (!cache.level().writes_through && cache.MarkDirty(cache.LineOf(address))) return;
  }
}

// Brings a line in, from whichever level has it, with no access to count.
void Hierarchy::Fill(std::size_t stage, std::uint64_t address, std::uint64_t flags,
                     Traffic& traffic) {
  for (; stage < stages_.size(); ++stage, flags = 0) {
    Cache& cache = *stages_[stage].cache;
    const Cache::Use use = cache.Touch(cache.LineOf(address), flags, /*allocates=*/true);
    if (use.is_hit) return;
    if (use.written_back) WriteBack(stage, cache.AddressOf(*use.written_back), traffic);
  }
}

void Hierarchy::Fetch(std::uint64_t address, std::uint64_t bytes) {
  if (code_ == nullptr) return;
  const std::uint64_t last = code_->LineOf(address + bytes - 1);
  for (std::uint64_t line = code_->LineOf(address); line <= last; ++line) {
    if (code_->Touch(line, 0, /*allocates=*/true).is_hit) continue;
    Traffic uncounted;
    Fill(1, code_->AddressOf(line), 0, uncounted);
  }
}

std::array<std::uint64_t, kLevelNames.size()> MemtimeOf(const Machine& machine,
                                                        std::uint64_t accesses,
                                                        const Traffic& traffic) {
  std::array<std::uint64_t, kLevelNames.size()> cycles{};
  std::optional<std::size_t> last;
  for (std::size_t index = 0; index < kCacheLevels; ++index) {
    if (!machine.levels[index]) continue;
    const Traffic::AtLevel& at = traffic.levels[index];
    cycles[index] = ((last ? at.accesses : accesses) - at.misses) * machine.levels[index]->latency;
    last = index;
  }
  if (last) cycles[*last] += traffic.levels[*last].misses * machine.memory_latency;
  if (machine.levels[kTlb]) {
    cycles[kTlb] = traffic.levels[kTlb].misses * machine.levels[kTlb]->latency;
  }
  return cycles;
}

}  // namespace stallprof::simulate
