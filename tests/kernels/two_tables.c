// Two 64 MiB tables are read at random in one loop, the major three times as often as the minor,
// so a fair split is about 3:1. `small` shrinks only the major table, to 16 KiB.
// build: gcc -O2 -g $SRC -o $OUT
// culprit: make_major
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

NOINLINE long* make_major(size_t n) { return memset(malloc(n * 8), 1, n * 8); }
NOINLINE long* make_minor(size_t n) { return memset(malloc(n * 8), 2, n * 8); }
NOINLINE uint32_t* make_index(size_t m) {
  uint32_t* p = malloc(m * sizeof *p);
  for (size_t i = 0; i < m; i++) p[i] = mix(i);
  return p;
}
NOINLINE uint64_t kernel(const long* major, size_t a, const long* minor, size_t b,
                         const uint32_t* index, size_t m) {
  uint64_t s = 0;
  for (size_t i = 0; i < m; i += 4) {
    s += major[index[i] & a];
    s ^= minor[index[i + 1] & b];
    s += major[index[i + 2] & a];
    s ^= major[index[i + 3] & a];
  }
  return s;
}
int main(int argc, char** argv) {
  int small = argc > 1 && !strcmp(argv[1], "small");
  size_t b = 1 << 23, a = small ? 2048 : b, m = 1 << 22;
  long *major = make_major(a), *minor = make_minor(b);
  uint32_t* index = make_index(m);
  uint64_t s = 0;
  double t0 = cpu_seconds();
  for (int r = 0; r < 36; r++) {
    major[0] = r;
    s += kernel(major, a - 1, minor, b - 1, index, m);
  }
  printf("checksum %g kernel_cpu_s %.4f\n", (double)(s), cpu_seconds() - t0);
  return 0;
}
