// The sampler's hot paths, each beside what it is measured against, with warm caches.
//
//   stallprof run -q -e time@f100 -m none micro_benchmarks
#include <benchmark/benchmark.h>

#include <memory>
#include <vector>

#include "api/stallprof/stallprof.h"
#include "bench/sample_signal.h"
#include "recording/ring.h"
#include "tests/unwind/own_process.h"

// The allocator without the hooks, reached as malloc is: through the procedure linkage table.
extern "C" void* BareMalloc(std::size_t bytes) asm("__libc_malloc");
extern "C" void BareFree(void* block) asm("__libc_free");

namespace stallprof::bench {
namespace {

template <void* (*kAllocate)(std::size_t), void (*kFree)(void*)>
void AllocateAndFree(benchmark::State& state) {
  for ([[maybe_unused]] auto iteration : state) {
    void* block = kAllocate(64);
    benchmark::DoNotOptimize(block);
    kFree(block);
  }
}
BENCHMARK(AllocateAndFree<malloc, free>)->Name("malloc/hooked")->ThreadRange(1, 2);
BENCHMARK(AllocateAndFree<BareMalloc, BareFree>)->Name("malloc/bare")->ThreadRange(1, 2);

void Region(benchmark::State& state) {
  for ([[maybe_unused]] auto iteration : state) {
    stallprof_region_begin("exchange halos");
    stallprof_region_end("exchange halos");
  }
}
BENCHMARK(Region)->Name("region/pair");

void TwoClocks(benchmark::State& state) {
  timespec time{};
  for ([[maybe_unused]] auto iteration : state) {
    clock_gettime(CLOCK_MONOTONIC, &time);
    clock_gettime(CLOCK_MONOTONIC, &time);
  }
}
BENCHMARK(TwoClocks)->Name("region/two_clocks");

// The launcher's work on these samples is not counted, and most are lost to a full ring.
void Handler(benchmark::State& state, bool is_empty) {
  const SampleSignal signal;
  if (is_empty) signal.Install(SampleSignal::EmptyHandler);
  Beneath<20>([&] {
    for ([[maybe_unused]] auto iteration : state) signal.Send();
  });
  signal.Install(signal.own_handler());
}
BENCHMARK_CAPTURE(Handler, sampler, false)->Name("handler/sampler");
BENCHMARK_CAPTURE(Handler, empty, true)->Name("handler/empty");

// Asks the loader only when the walk enters another module, as the sampler does.
struct RememberedModules {
  const unwind::CodeModule* Find(std::uint64_t pc) {
    constexpr std::uint64_t kNearBytes = std::uint64_t{16} * 1024;
    for (const unwind::LoadedModules& known : modules) {
      if (pc / kNearBytes == known.pc / kNearBytes) return &known.found;
    }
    return modules.emplace_back().Find(pc);
  }

  std::vector<unwind::LoadedModules> modules;
};

void Walk(benchmark::State& state) {
  const auto cache = std::make_unique<unwind::RuleCache>();
  const auto frames = std::make_unique<unwind::FrameList>();
  unwind::WalkWorkspace workspace;
  unwind::TrustingMemory memory;
  RememberedModules modules;
  Beneath<100>([&] {
    unwind::LoadCurrentRegisters(workspace.start);
    for ([[maybe_unused]] auto iteration : state) {
      if (!unwind::Walker(memory, modules, *frames, *cache, workspace).Walk()) {
        state.SkipWithError("the walk was cut short");
        break;
      }
    }
  });
  state.counters["per_frame"] = {
      static_cast<double>(frames->count),
      benchmark::Counter::kIsIterationInvariantRate | benchmark::Counter::kInvert};
}
BENCHMARK(Walk)->Name("walker");

// A sample with its registers and ten new frames, written and taken.
void Ring(benchmark::State& state) {
  std::vector<std::byte> memory(std::size_t{128} * 1024);
  std::vector<std::byte> taken(memory.size());
  recording::RingControl control{};
  recording::RingWriter writer(&control, memory.data(), memory.size());
  recording::RingReader reader(&control, memory.data(), memory.size());
  const std::array<std::uint64_t, 27> tail{};
  for ([[maybe_unused]] auto iteration : state) {
    writer.Begin(recording::SampleRecord{}, sizeof tail,
                 recording::RingWriter::Priority::kOrdinary);
    writer.Append(tail.data(), sizeof tail);
    if (writer.Commit()) reader.Take(taken.data(), *reader.Waiting());
    benchmark::ClobberMemory();
  }
}
BENCHMARK(Ring)->Name("ring");

}  // namespace
}  // namespace stallprof::bench

BENCHMARK_MAIN();
