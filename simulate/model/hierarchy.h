// The caches as one thread sees them. docs/simulate.md states the model.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "simulate/model/cache.h"
#include "simulate/model/prefetcher.h"

namespace stallprof::simulate {

// What happened to some accesses at each level.
struct Traffic {
  struct AtLevel {
    std::uint64_t accesses = 0;  // Not kept for the first cache and the TLB, which see them all.
    std::uint64_t misses = 0;
    std::uint64_t cold_misses = 0;
    std::uint64_t writebacks = 0;
    std::uint64_t prefetches = 0;

    bool operator==(const AtLevel&) const = default;
  };
  std::array<AtLevel, kLevelNames.size()> levels;
};

class Hierarchy {
 public:
  // Its shared levels are those of `sibling`, if there is one.
  Hierarchy(const Machine& machine, const Hierarchy* sibling);

  struct Front {
    Cache::Front first;
    Cache::Front tlb;
    Cache::Front code;

    // If true, the access has hit everywhere and is done with. Otherwise call Access.
    bool Hits(std::uint64_t address, std::uint64_t bytes, bool is_store) const {
      const std::uint64_t line = address >> first.line_shift;
      return first.tags != nullptr && line == (address + bytes - 1) >> first.line_shift &&
             (tlb.tags == nullptr || tlb.Hits(address >> tlb.line_shift, 0)) &&
             first.Hits(line, is_store ? Cache::kDirty : std::uint64_t{0});
    }

    // Likewise before Fetch.
    bool HasCode(std::uint64_t address, std::uint64_t bytes) const {
      const std::uint64_t line = address >> code.line_shift;
      const std::uint64_t last = (address + bytes - 1) >> code.line_shift;
      return code.tags != nullptr && last - line < 2 && code.Hits(line, 0) && code.Hits(last, 0);
    }
  };

  const Front& front() const { return front_; }

  // An access that spans lines is one access, and misses if any of them does.
  void Access(std::uint64_t instruction, std::uint64_t address, std::uint64_t bytes, bool is_store,
              Traffic& traffic);

  // Code is not counted, but takes its room in the levels below the first.
  void Fetch(std::uint64_t address, std::uint64_t bytes);

 private:
  struct Stage {
    std::size_t level;
    std::shared_ptr<Cache> cache;
    std::unique_ptr<Prefetcher> prefetcher;
  };

  void Descend(std::size_t stage, std::uint64_t instruction, std::uint64_t address,
               std::uint64_t bytes, bool writes, Traffic& traffic);
  void WriteBack(std::size_t stage, std::uint64_t address, Traffic& traffic);
  void Fill(std::size_t stage, std::uint64_t address, std::uint64_t flags, Traffic& traffic);

  Front front_;
  std::unique_ptr<Cache> tlb_;
  std::unique_ptr<Cache> code_;
  std::vector<Stage> stages_;
};

// For `accesses` that had that traffic: the hits at each level times its latency, with the last
// level's misses at the memory's; and the TLB's misses times its latency.
std::array<std::uint64_t, kLevelNames.size()> MemtimeOf(const Machine& machine,
                                                        std::uint64_t accesses,
                                                        const Traffic& traffic);

}  // namespace stallprof::simulate
