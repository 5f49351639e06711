// Each program here has one planted fault, which -DREPAIRED takes out. Its head gives the finding,
// the function that the finding must name, and any flags to build it with.
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define KEPT __attribute__((noinline))
#ifdef REPAIRED
enum { repaired = 1 };
#else
enum { repaired = 0 };
#endif

static volatile double sink;

static inline double seconds_on(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

// Keeps the calling thread on the nth CPU that it may use. On a busy machine two threads might
// otherwise take turns on one, and never contend.
static inline void keep_to_cpu(int nth) {
  uint64_t allowed[16] = {0}, chosen[16] = {0};
  syscall(SYS_sched_getaffinity, 0, sizeof allowed, allowed);
  for (int cpu = 0; cpu < 1024; ++cpu) {
    const uint64_t bit = allowed[cpu / 64] & (uint64_t)1 << cpu % 64;
    if (bit != 0 && nth-- == 0) chosen[cpu / 64] = bit;
  }
  syscall(SYS_sched_setaffinity, 0, sizeof chosen, chosen);
}

// Repeats the statement after it for that much CPU time of the thread.
#define FOR_SECONDS(length)                                                \
  for (const double end_ = seconds_on(CLOCK_THREAD_CPUTIME_ID) + (length); \
       seconds_on(CLOCK_THREAD_CPUTIME_ID) < end_;)

static inline uint64_t scrambled(uint64_t x) {
  x *= 0x9e3779b97f4a7c15ULL;
  return x ^ x >> 29;
}

// Work that no rule has anything to say about.
static inline __attribute__((always_inline)) void churn(long turns) {
  uint64_t x = (uint64_t)turns;
  for (long i = 0; i < turns; ++i) x = scrambled(x + 1);
  sink = (double)x;
}
