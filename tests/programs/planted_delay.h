// Delays for the tests of waiting. Each is by the wall clock, so that it holds on a busy machine.
#pragma once

#include <stdio.h>
#include <time.h>

#define SCENE __attribute__((noinline)) static void

static double delay_seconds;  // 0 in the balanced twin.

static inline double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

SCENE nap(double seconds) {
  const struct timespec time = {0, (long)(1e9 * seconds)};
  nanosleep(&time, NULL);
}

SCENE crunch(double seconds) {
  for (const double end = now() + seconds; now() < end;) {
    for (volatile int i = 0; i < 20000; ++i) continue;
  }
}

// Prints when `who` is about to make the call that waits or is waited for.
static inline void arrive(const char* scene, int who) { printf("%s %d %.6f\n", scene, who, now()); }
