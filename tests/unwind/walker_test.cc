#include "unwind/walker.h"

#include <gtest/gtest.h>

#include <csignal>
#include <memory>
#include <random>
#include <vector>

#include "tests/unwind/own_process.h"

namespace stallprof::unwind {
namespace {

FrameList frames;
WalkWorkspace workspace;
bool complete = false;
std::vector<std::uint64_t> expected;  // Return addresses, as the compiler gives them.

[[gnu::always_inline]] inline void Expect(void* return_address) {
  expected.push_back(reinterpret_cast<std::uint64_t>(return_address) - 1);
}

[[gnu::noinline]] void WalkHere(int /*signal*/) {
  static RuleCache cache;
  TrustingMemory memory;
  LoadedModules modules;
  LoadCurrentRegisters(workspace.start);
  complete = Walker(memory, modules, frames, cache, workspace).Walk();
}

[[gnu::noinline]] void RealignedFrame(std::size_t bytes) {
  alignas(256) volatile char aligned[256];
  auto* const variable = static_cast<volatile char*>(__builtin_alloca(bytes));
  Expect(__builtin_return_address(0));
  aligned[0] = 1;
  raise(SIGUSR1);
  variable[0] = aligned[0];
}

[[gnu::noinline]] void Recurse(int depth) {
  volatile int after = 0;
  Expect(__builtin_return_address(0));
  depth == 0 ? RealignedFrame(after + 1000) : Recurse(depth - 1);
  after = 1;
}

TEST(Walker, PassesSignalFramesRealignedFramesAndRecursion) {
  std::signal(SIGUSR1, WalkHere);
  for (const char* cache : {"cold", "warm"}) {
    expected.clear();
    Recurse(2000);
    const auto* const end = frames.pcs.data() + frames.count;
    EXPECT_TRUE(complete) << cache;
    EXPECT_NE(std::search(frames.pcs.cbegin(), end, expected.rbegin(), expected.rend()), end)
        << cache;
  }
}

// The copy has no slack after it, so a sanitizer would see a read past its end.
TEST(Walker, DamagedTablesAreNeverReadPastTheirBounds) {
  const auto pc = reinterpret_cast<std::uint64_t>(&Recurse) + 8;
  UnwindTables real = LoadedModules().Find(pc)->tables;
  // Without the constants before them, among which ASan keeps gaps that must not be read.
  real.frames.begin =
      std::min(real.index.begin, reinterpret_cast<const std::uint8_t*>(FramesAddress(real.index)));
  FrameDescription description{};
  ASSERT_TRUE(FindDescription(real, pc, description));
  const std::ptrdiff_t entry = description.program.begin - real.frames.begin;

  std::vector<std::uint8_t> copy(real.frames.begin, real.frames.end);
  const UnwindTables tables{{copy.data() + (real.index.begin - real.frames.begin),
                             copy.data() + (real.index.end - real.frames.begin)},
                            {copy.data(), copy.data() + copy.size()}};
  const std::uint64_t moved_pc = pc + (copy.data() - real.frames.begin);
  std::mt19937 random(1);
  int refused = 0;
  for (int trial = 0; trial < 20000; ++trial) {
    std::uint8_t& byte = copy.at(entry - 17 + random() % 32);
    const std::uint8_t original = std::exchange(byte, static_cast<std::uint8_t>(random()));
    if (FindDescription(tables, moved_pc, description)) {
      EXPECT_TRUE(description.program.begin >= copy.data() &&
                  description.program.end <= tables.frames.end);
      FindRules(description, moved_pc, workspace.cfi);
    } else {
      ++refused;
    }
    byte = original;
  }
  EXPECT_GT(refused, 1000);
  EXPECT_TRUE(FindDescription(tables, moved_pc, description));
}

}  // namespace
}  // namespace stallprof::unwind
