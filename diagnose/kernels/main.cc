// The programs that `stallprof doctor --self-test` profiles. Each prints what is true of it by
// construction, as lines of "NUMBER NAME", and sizes itself by CPU time. Those of
// `stallprof calibrate` are in paces.h, and take the arguments KERNEL COPIES SECONDS.
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "api/stallprof/stallprof.h"
#include "diagnose/kernels/clock.h"
#include "diagnose/kernels/loops.h"
#include "diagnose/kernels/paces.h"

// These are exported, so that they keep their names in a stripped file.
extern "C" {

std::array<std::uint64_t, std::size_t{1} << 23> large_array;
std::array<std::uint64_t, 512> small_decoy;

// The statement after each call keeps it from becoming a jump, which would hide the caller.
[[gnu::noinline]] void three_parts(const stallprof::kernels::Loop& loop, std::uint64_t turns) {
  loop.run(3 * turns);
  asm volatile("");
}

[[gnu::noinline]] void one_part(const stallprof::kernels::Loop& loop, std::uint64_t turns) {
  loop.run(turns);
  asm volatile("");
}
}

namespace stallprof::kernels {
namespace {

std::uint64_t TurnsFor(const Loop& loop, double seconds) {
  constexpr double kLongEnough = 0.004;
  for (std::uint64_t turns = 1024;; turns *= 2) {
    const double start = CpuSeconds();
    loop.run(turns);
    const double taken = CpuSeconds() - start;
    if (taken >= kLongEnough) {
      return static_cast<std::uint64_t>(static_cast<double>(turns) * seconds / taken) + 1;
    }
  }
}

void Declare(std::uint64_t number, const char* name) {
  std::printf("%" PRIu64 " %s\n", number, name);
}

// On a hybrid CPU, most events count nothing on the other cores.
void KeepToPerformanceCores() {
  std::FILE* list = std::fopen("/sys/bus/event_source/devices/cpu_core/cpus", "r");
  if (list == nullptr) return;
  cpu_set_t cores;
  CPU_ZERO(&cores);
  for (int first = 0; std::fscanf(list, "%d,", &first) == 1;) {
    int last = first;
    if (std::fscanf(list, "-%d,", &last) != 1) last = first;
    for (int cpu = first; cpu <= last; ++cpu) CPU_SET(cpu, &cores);
  }
  std::fclose(list);
  sched_setaffinity(0, sizeof cores, &cores);
}

// Each part lasts several periods, so the error is far below that of random samples. The rounds
// differ in length, so that they cannot keep step with the samples.
void Split() {
  const Loop loop = IntegerLoop();
  const std::uint64_t turns = TurnsFor(loop, 0.001);
  for (std::uint64_t round = 0; CpuSeconds() < 2; ++round) {
    const std::uint64_t length = turns * (20 + round * 7 % 17);
    three_parts(loop, length);
    one_part(loop, length);
  }
  Declare(3, "three_parts");
  Declare(1, "one_part");
}

void CountInRegion(const Loop& loop, double seconds) {
  const std::uint64_t turns = TurnsFor(loop, seconds);
  stallprof_region_begin(loop.name);
  loop.run(turns);
  stallprof_region_end(loop.name);
  Declare(turns * loop.events_per_turn, loop.name);
}

// Independent loads, and not a chain of them, since SPE samples one operation in a million. The
// decoy is read so seldom that the answer is the same by time, by latency and by count.
void Gather() {
  constexpr std::uint64_t kLoadsForEachDecoy = 64;
  stallprof_pause();
  large_array.fill(1);
  small_decoy.fill(1);
  stallprof_resume();
  const volatile std::uint64_t* large = large_array.data();
  const volatile std::uint64_t* decoy = small_decoy.data();
  std::uint64_t state = 1;
  std::uint64_t sum = 0;
  for (const double start = CpuSeconds(); CpuSeconds() < start + 1.5;) {
    for (std::uint64_t round = 0; round < 8192; ++round) {
      for (std::uint64_t i = 0; i < kLoadsForEachDecoy; ++i) {
        state = state * 6364136223846793005U + 1442695040888963407U;
        sum += large[state >> 41];
      }
      sum += decoy[round % small_decoy.size()];
    }
    asm volatile("" : "+r"(sum));
  }
  Declare(kLoadsForEachDecoy, "large_array");
  Declare(1, "small_decoy");
}

double SecondsToChase(void*& node, std::uint64_t turns) {
  const double start = CpuSeconds();
  node = chase_links(node, turns);
  return CpuSeconds() - start;
}

// Declares how many times slower its loop is than with a load that hits, and then how far each
// part of the loop is from a load. One that is hardly slower has no stall to find, and no parts.
void Chase() {
  constexpr std::size_t kLineWords = 8;
  constexpr std::size_t kNodes = large_array.size() / kLineWords;
  constexpr std::uint64_t kTurns = 1 << 16;
  constexpr std::uint64_t kLeastSlowdown = 4;
  stallprof_pause();
  // Modulo a power of two, this generator visits every node.
  for (std::size_t i = 0; i < kNodes; ++i) {
    const std::size_t next = (i * 1664525 + 1013904223) % kNodes;
    large_array[i * kLineWords] = reinterpret_cast<std::uint64_t>(&large_array[next * kLineWords]);
  }
  void* node = large_array.data();
  void* own_node = &own_node;
  double cached_seconds = SecondsToChase(own_node, kTurns);
  for (int i = 0; i < 2; ++i)
    cached_seconds = std::min(cached_seconds, SecondsToChase(own_node, kTurns));
  const auto slowdown =
      static_cast<std::uint64_t>(SecondsToChase(node, kTurns) / std::max(cached_seconds, 1e-6));
  stallprof_resume();
  Declare(slowdown, "slowdown");
  if (slowdown < kLeastSlowdown) return;
  for (double seconds = 0; seconds < 1.2;) seconds += SecondsToChase(node, kTurns);
  for (const char* load : {"first", "second"}) {
    for (int distance = 0; distance < 4; ++distance)
      std::printf("%d %s_load_%d\n", distance, load, distance);
  }
}

void TouchPages(std::size_t pages, const char* name) {
  const auto page_bytes = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  void* memory =
      mmap(nullptr, pages * page_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) {
    std::perror("mmap");
    std::exit(1);
  }
  madvise(memory, pages * page_bytes, MADV_NOHUGEPAGE);
  stallprof_name_data(memory, pages * page_bytes, name);
  for (std::size_t page = 0; page < pages; ++page) {
    static_cast<volatile char*>(memory)[page * page_bytes] = 1;
  }
  Declare(pages, name);
}

int Run(std::string_view kernel) {
  KeepToPerformanceCores();
  if (kernel == "split") {
    Split();
  } else if (kernel == "instructions") {
    CountInRegion(IntegerLoop(), 0.5);
  } else if (kernel == "flops") {
    for (const Loop& loop : FloatingPointLoops()) CountInRegion(loop, 0.25);
  } else if (kernel == "chase") {
    Chase();
  } else if (kernel == "gather") {
    Gather();
  } else if (kernel == "pages") {
    TouchPages(1000, "first_mapping");
    TouchPages(300, "second_mapping");
  } else if (kernel != "nothing") {
    std::fputs("This program is for `stallprof doctor --self-test` and `stallprof calibrate`.\n",
               stderr);
    return 2;
  }
  return 0;
}

}  // namespace
}  // namespace stallprof::kernels

int main(int count, char** arguments) {
  if (count == 4 && stallprof::kernels::MeasurePace(arguments[1], std::atol(arguments[2]),
                                                    std::atof(arguments[3]))) {
    return 0;
  }
  return stallprof::kernels::Run(count == 2 ? arguments[1] : "");
}
