// Its functions, regions, thread, structure and value have names that are markup or formulas.
#define _GNU_SOURCE
#include <pthread.h>
#include <stallprof/stallprof.h>
#include <stdlib.h>
#include <time.h>

#define MARKUP "</script><img src=x onerror=alert(1)>"

enum { kBytes = 1 << 26 };

// A macro, so that the cost is its users' own.
#define WANDER(bytes)                                                                        \
  const clock_t end = clock() + CLOCKS_PER_SEC / 5;                                          \
  for (unsigned at = 0; clock() < end;) {                                                    \
    for (int i = 0; i < 20000; ++i) at = at * 1664525 + 1013904223 + (bytes)[at % kBytes]++; \
  }

// The test renames these two in the profile.
__attribute__((noipa)) void markup(volatile char* bytes) {
  WANDER(bytes);  // </script><img src=x onerror=alert(3)>
}
__attribute__((noipa)) void formula(volatile char* bytes) {
  WANDER(bytes);  // </script><img src=x onerror=alert(2)>
}

int main(void) {
  char* bytes = calloc(kBytes, 1);
  pthread_setname_np(pthread_self(), "<img src=x>");
  stallprof_name_data(bytes, kBytes, MARKUP);
  stallprof_value(MARKUP, 1);
  stallprof_region_begin(MARKUP);
  markup(bytes);
  stallprof_region_end(MARKUP);
  stallprof_region_begin("=1+1");
  formula(bytes);
  stallprof_region_end("=1+1");
  free(bytes);
  return 0;
}
