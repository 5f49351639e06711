#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <random>
#include <set>

#include "simulate/image/shadow.h"
#include "simulate/model/hierarchy.h"
#include "simulate/model/this_machine.h"

namespace stallprof::simulate {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::Not;

// A cache as a textbook has it. Every way notes when it was filled and when it was last used.
class PlainCache {
 public:
  struct Way {
    std::optional<std::uint64_t> line;
    bool is_dirty = false;
    std::uint64_t filled = 0;
    std::uint64_t used = 0;
  };

  explicit PlainCache(const Level& own) : level(own) {}

  Way* Find(std::uint64_t line) {
    std::vector<Way>& set = SetOf(line);
    const auto found = std::ranges::find(set, line, &Way::line);
    return found == set.end() ? nullptr : &*found;
  }

  Way& Victim(std::uint64_t line) {
    std::span<Way> ways = SetOf(line);
    for (Way& way : ways) {
      if (!way.line) return way;
    }
    if (level.replacement == Replacement::kRandom) return ways[random_() % ways.size()];
    if (level.replacement == Replacement::kFifo)
      return *std::ranges::min_element(ways, {}, &Way::filled);
    if (level.replacement == Replacement::kLru)
      return *std::ranges::min_element(ways, {}, &Way::used);
    // The tree leads away from the half that was used last.
    while (ways.size() > 1) {
      const std::size_t half = ways.size() / 2;
      const auto last = std::ranges::max_element(ways, {}, &Way::used);
      ways = last < ways.begin() + static_cast<int>(half) ? ways.subspan(half) : ways.first(half);
    }
    return ways[0];
  }

  const Level level;
  std::set<std::uint64_t> seen;

 private:
  std::vector<Way>& SetOf(std::uint64_t line) {
    return sets_.try_emplace(line % (level.lines() / level.ways), level.ways).first->second;
  }

  std::map<std::uint64_t, std::vector<Way>> sets_;
  std::minstd_rand random_;
};

class PlainMachine {
 public:
  explicit PlainMachine(const Machine& machine) {
    for (std::size_t i = 0; i < machine.levels.size(); ++i) {
      if (machine.levels[i]) caches_.emplace(i, PlainCache(*machine.levels[i]));
    }
  }

  void Access(std::uint64_t address, std::uint64_t bytes, bool is_store) {
    if (caches_.contains(kTlb)) Use(kTlb, address, bytes, false);
    bool is_first = true;
    for (auto& [index, cache] : caches_) {
      if (index == kTlb) break;
      traffic.levels[index].accesses += std::exchange(is_first, false) ? 0 : 1;
      const bool has_hit = Use(index, address, bytes, is_store);
      is_store &= cache.level.writes_through;
      if (has_hit && !is_store) break;
    }
  }

  Traffic traffic;

 private:
  bool Use(std::size_t index, std::uint64_t address, std::uint64_t bytes, bool is_store) {
    PlainCache& cache = caches_.at(index);
    const std::uint64_t line_bytes = cache.level.line_bytes;
    bool misses = false;
    bool is_cold = false;
    for (std::uint64_t line = address / line_bytes; line * line_bytes < address + bytes; ++line) {
      PlainCache::Way* way = cache.Find(line);
      if (way == nullptr) {
        misses = true;
        is_cold |= !cache.seen.contains(line);
        if (is_store && cache.level.writes_through) continue;
        cache.seen.insert(line);
        way = &cache.Victim(line);
        if (way->is_dirty) WriteBack(index, *way->line * line_bytes);
        *way = {line, false, ++now_};
      }
      way->used = ++now_;
      way->is_dirty |= is_store && !cache.level.writes_through;
    }
    traffic.levels[index].misses += misses ? 1 : 0;
    traffic.levels[index].cold_misses += is_cold ? 1 : 0;
    return !misses;
  }

  void WriteBack(std::size_t from, std::uint64_t address) {
    ++traffic.levels[from].writebacks;
    for (auto& [index, cache] : caches_) {
      if (index <= from || index == kTlb || cache.level.writes_through) continue;
      if (PlainCache::Way* way = cache.Find(address / cache.level.line_bytes)) {
        way->is_dirty = true;
        return;
      }
    }
  }

  std::map<std::size_t, PlainCache> caches_;
  std::uint64_t now_ = 0;
};

Machine RandomMachine(std::mt19937& random) {
  Machine machine;
  const bool is_usual = random() % 3 == 0;
  for (std::size_t i = 0; i < machine.levels.size(); ++i) {
    if (random() % 4 == 0) continue;
    Level level{.ways = 1 + random() % 12, .line_bytes = (i == kTlb ? 256U : 16U) << random() % 3};
    level.bytes = level.ways * level.line_bytes * (1 + random() % (4 << i));
    level.replacement = static_cast<Replacement>(is_usual ? 0 : random() % 4);
    level.writes_through = !is_usual && i != kTlb && random() % 3 == 0;
    machine.levels[i] = level;
  }
  return machine;
}

TEST(Hierarchy, AgreesWithAPlainModelOnAnyMachineAndAnyAccesses) {
  for (int seed = 0; seed < 400; ++seed) {
    std::mt19937 random(seed);
    const Machine machine = RandomMachine(random);
    Hierarchy fast(machine, nullptr);
    PlainMachine plain(machine);
    Traffic traffic;
    std::uint64_t address = 0;
    for (int i = 0; i < 3000; ++i) {
      address = random() % 3 == 0 ? random() % (64 << seed % 10) : address + random() % 24;
      const std::uint64_t bytes = 1 << random() % 6;
      const bool is_store = random() % 3 == 0;
      plain.Access(address, bytes, is_store);
      if (!fast.front().Hits(address, bytes, is_store))
        fast.Access(0, address, bytes, is_store, traffic);
      ASSERT_EQ(traffic.levels, plain.traffic.levels) << "seed " << seed << ", access " << i;
    }
  }
}

// Of 1,000 loads by one instruction.
Traffic::AtLevel Walk(std::int64_t stride, const char* prefetch) {
  Machine machine;
  EXPECT_TRUE(SetKey(machine, 0, "size", "32KiB").ok());
  EXPECT_TRUE(SetKey(machine, 0, "prefetch", prefetch).ok());
  Hierarchy caches(machine, nullptr);
  Traffic traffic;
  for (int i = 0; i < 1000; ++i) caches.Access(7, (1 << 30) + i * stride, 8, false, traffic);
  return traffic.levels[0];
}

TEST(Prefetcher, AStreamMissesOnlyTheTwoLinesThatShowItsDirection) {
  EXPECT_EQ(Walk(64, "none").misses, 1000);
  EXPECT_EQ(Walk(64, "stream").misses, 2);
  EXPECT_EQ(Walk(-8, "stream").misses, 2);
  EXPECT_EQ(Walk(64, "stream").prefetches, 998 + 4);
  EXPECT_EQ(Walk(192, "stream").misses, 1000);
}

TEST(Prefetcher, AStrideIsSeenAtTheThirdAccessAndFetchedFourAhead) {
  EXPECT_EQ(Walk(192, "stride").misses, 2 + 4);
  EXPECT_EQ(Walk(-4160, "both").misses, 2 + 4);
}

TEST(ThisMachine, AHostsWholeL3OnTwoCoresIsImplausible) {
  const auto notes_for = [](int cores, bool is_virtual) {
    std::vector<std::string> notes;
    const Machine machine = MachineOf(
        {{{{48 << 10, 12, 64}, {2 << 20, 16, 64}, {105 << 20, 15, 64, cores}}}, is_virtual}, notes);
    EXPECT_EQ(machine.levels[0]->lines(), 768);
    EXPECT_TRUE(machine.levels[2]->is_shared && !machine.levels[1]->is_shared);
    return notes;
  };
  EXPECT_THAT(notes_for(2, true), Contains(HasSubstr("implausible")));
  EXPECT_THAT(notes_for(56, true), Not(Contains(HasSubstr("implausible"))));
  EXPECT_THAT(notes_for(2, false), Not(Contains(HasSubstr("implausible"))));
}

TEST(Shadow, HasWhatWasPaintedLastAtEveryByte) {
  constexpr std::uint64_t kBytes = 5 * Shadow::kPageBytes;
  for (int seed = 0; seed < 30; ++seed) {
    std::mt19937 random(seed);
    Shadow shadow;
    std::vector<std::uint32_t> plain(kBytes);
    for (std::uint32_t data = 0; data < 40; ++data) {
      const std::uint64_t unit = 1 << random() % 13;
      const std::uint64_t start = random() % kBytes / unit * unit;
      const std::uint64_t end = std::min(kBytes, start + unit * (1 + random() % 3));
      shadow.Paint({start, end}, {data % 7});
      std::fill(plain.data() + start, plain.data() + end, data % 7);
    }
    for (std::uint64_t at = 0; at < kBytes; ++at) ASSERT_EQ(shadow.At(at).data, plain[at]) << seed;
  }
}

}  // namespace
}  // namespace stallprof::simulate
