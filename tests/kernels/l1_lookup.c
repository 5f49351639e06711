// Control: a chain of dependent lookups in a 4 KiB table. The time is L1 latency, not cache misses,
// so a report of misses is false. `small` changes nothing.
// build: gcc -O2 -g $SRC -o $OUT
// culprit: none
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define NOINLINE __attribute__((noinline))
static double cpu_seconds(void) {
  struct timespec t;
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &t);
  return t.tv_sec + 1e-9 * t.tv_nsec;
}
static inline uint64_t mix(uint64_t x) {
  x *= 0x9e3779b97f4a7c15ull;
  x ^= x >> 32;
  x *= 0xd6e8feb86659fd93ull;
  return x ^ (x >> 32);
}

enum { N = 1024 };
NOINLINE uint32_t* make_states(void) {
  uint32_t* p = malloc(N * 4);
  for (int i = 0; i < N; i++) p[i] = mix(i + 1) % N;
  return p;
}
NOINLINE uint8_t* make_input(void) {
  uint8_t* p = malloc(N);
  for (int i = 0; i < N; i++) p[i] = mix(i + 77);
  return p;
}
NOINLINE uint16_t* make_trace(void) { return memset(malloc(N * 2), 1, N * 2); }
NOINLINE uint32_t kernel(const uint32_t* states, const uint8_t* in, uint16_t* trace, uint32_t s) {
  for (int i = 0; i < N; i++) trace[i] = s = states[s ^ in[i]];
  return s;
}
int main(void) {
  uint32_t *states = make_states(), s = 0;
  uint8_t* in = make_input();
  uint16_t* trace = make_trace();
  double t0 = cpu_seconds();
  for (int r = 0; r < 500000; r++) s = kernel(states, in, trace, s);
  printf("checksum %g kernel_cpu_s %.4f\n", (double)(s), cpu_seconds() - t0);
  return 0;
}
