#include "diagnose/kernels/paces.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <thread>
#include <utility>
#include <vector>

#include "diagnose/kernels/clock.h"

namespace stallprof::kernels {
namespace {

// Of CPU time, in which the first samples fill the sampler's caches.
constexpr double kWarmUpSeconds = 0.02;
// However little of the core a copy gets.
constexpr double kLeastSeconds = 0.01;

[[noreturn]] void Fail(const char* what) {
  std::perror(what);
  std::exit(1);
}

// Each step waits for the last, which makes its pace the least sensitive to a busy sibling core.
std::uint64_t Mix(std::uint64_t state, int steps) {
  for (int i = 0; i < steps; ++i) {
    state = state * 6364136223846793005U + 1442695040888963407U;
    asm volatile("" : "+r"(state));
  }
  return state;
}

// A turn of any kernel takes some tens of microseconds.
void Compute() { Mix(1, 40'000); }

[[gnu::noinline]] void Descend(int frames) {
  frames == 0 ? Compute() : Descend(frames - 1);
  asm volatile("");
}

void DeepStack() { Descend(200); }

constexpr std::size_t kTableWords = std::size_t{1} << 21;
const volatile std::uint64_t* zeros = nullptr;

// All copies read the same pages. With a table each, their paces differ by several percent, by
// where in the caches those happen to fall.
void MapZeros() {
  constexpr std::size_t kBytes = kTableWords * sizeof *zeros;
  const int file = open("zeros", O_RDWR | O_CREAT, 0600);
  if (file < 0 || ftruncate(file, kBytes) != 0) Fail("zeros");
  void* memory = mmap(nullptr, kBytes, PROT_READ, MAP_SHARED | MAP_POPULATE, file, 0);
  if (memory == MAP_FAILED) Fail("mmap");
  zeros = static_cast<const std::uint64_t*>(memory);
}

// Each load waits for the last. The work between them holds it to some ten million misses a second
// at most, so that even one sample in 1K is a rate that the kernel allows.
void Memory() {
  if (zeros == nullptr) MapZeros();
  static std::uint64_t state = getpid();
  for (int i = 0; i < 400; ++i) state = Mix(state + zeros[(state >> 32) % kTableWords], 60);
}

[[gnu::noinline]] void Churn(int count, int steps_between) {
  static std::array<void*, 1024> blocks{};
  static std::uint64_t state = 1;
  for (int i = 0; i < count; ++i) {
    state = Mix(state, steps_between);
    void*& block = blocks[state >> 54];
    std::free(block);
    block = std::malloc(16 + 8 * (state >> 48 & 63));
    asm volatile("" : : "r"(block) : "memory");
  }
}

// About a million blocks a second, of 16 to 520 bytes. Heap tracking starts with every block and
// thins out as they add up, so a first rush of them brings it to where a long run would.
void Malloc() {
  static bool is_first = true;
  const bool rushes = std::exchange(is_first, false);
  Churn(rushes ? 500'000 : 50, rushes ? 1 : 800);
}

// About 10,000 faults a second, so that even every one can be sampled.
void Faults() {
  static const auto page_bytes = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  static void* const page =
      mmap(nullptr, page_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (page == MAP_FAILED) Fail("mmap");
  *static_cast<volatile char*>(page) = 1;
  madvise(page, page_bytes, MADV_DONTNEED);
  Mix(1, 60'000);
}

struct Pace {
  double start = 0;
  std::uint64_t turns = 0;
  double cpu_seconds = 0;
};

void WarmUp(void (*turn)(), long threads_of_all_copies) {
  turn();
  while (SecondsOn(CLOCK_PROCESS_CPUTIME_ID) < kWarmUpSeconds) turn();
  const int file = open(kGateFile, O_WRONLY | O_APPEND | O_CREAT, 0600);
  if (file < 0 || write(file, "+", 1) != 1) Fail(kGateFile);
  while (lseek(file, 0, SEEK_END) < threads_of_all_copies) turn();
  close(file);
}

// Reading a CPU clock is a system call, so the loop reads none until its time is up.
Pace Time(void (*turn)(), double seconds, double least_cpu_seconds) {
  Pace pace{SecondsOn(CLOCK_MONOTONIC)};
  const double before = CpuSeconds();
  for (; SecondsOn(CLOCK_MONOTONIC) < pace.start + seconds ||
         CpuSeconds() < before + least_cpu_seconds;
       ++pace.turns)
    turn();
  pace.cpu_seconds = CpuSeconds() - before;
  return pace;
}

void Measure(void (*turn)(), int threads, long copies, double seconds) {
  std::vector<Pace> paces(threads);
  double parent_seconds = 0;
  const auto work = [&](int thread) {
    WarmUp(turn, copies * threads);
    if (clockid_t parent{}; thread == 0 && clock_getcpuclockid(getppid(), &parent) == 0) {
      parent_seconds = SecondsOn(parent);
    }
    paces[thread] = Time(turn, seconds, kLeastSeconds / threads);
  };
  std::vector<std::thread> others;
  for (int i = 1; i < threads; ++i) others.emplace_back(work, i);
  work(0);
  for (std::thread& other : others) other.join();
  Pace whole{paces[0].start};
  for (const Pace& pace : paces) {
    whole = {std::min(whole.start, pace.start), whole.turns + pace.turns,
             whole.cpu_seconds + pace.cpu_seconds};
  }
  std::printf("%.9f %.9f %" PRIu64 " %.9f\n", whole.start, parent_seconds, whole.turns,
              whole.cpu_seconds);
}

}  // namespace

bool MeasurePace(std::string_view kernel, long copies, double seconds) {
  struct Kernel {
    std::string_view name;
    void (*turn)();
    int threads = 1;
  };
  for (const Kernel& known :
       {Kernel{"compute", Compute}, Kernel{"memory", Memory}, Kernel{"deep-stacks", DeepStack},
        Kernel{"malloc", Malloc}, Kernel{"threads", Compute, 4}, Kernel{"faults", Faults}}) {
    if (known.name != kernel) continue;
    Measure(known.turn, known.threads, copies, seconds);
    return true;
  }
  return false;
}

}  // namespace stallprof::kernels
