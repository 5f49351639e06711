// One 128 MiB address range has three owners in turn: a streamed scratch buffer, a table read at
// random, and another streamed buffer. Exits 2 if the address was not reused.
// `small` confines the table's reads to its first 16 KiB.
// build: gcc -O2 -g $SRC -o $OUT
// culprit: make_table
#include <malloc.h>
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

enum { N = 1 << 24, M = 1 << 22 };
NOINLINE long* make_scratch(void) { return memset(malloc(N * 8L), 1, N * 8L); }
NOINLINE long* make_table(void) { return memset(malloc(N * 8L), 2, N * 8L); }
NOINLINE long* make_report(void) { return memset(malloc(N * 8L), 3, N * 8L); }
NOINLINE uint32_t* make_index(size_t n) {
  uint32_t* p = malloc(M * sizeof *p);
  for (size_t i = 0; i < M; i++) p[i] = mix(i) % n;
  return p;
}
NOINLINE uint64_t stream(const long* p) {
  uint64_t s = 0;
  for (size_t i = 0; i < N; i++) s += p[i];
  return s;
}
NOINLINE uint64_t kernel(const long* table, const uint32_t* index) {
  uint64_t s = 0;
  for (size_t i = 0; i < M; i++) s += table[index[i]] ^ i;
  return s;
}
int main(int argc, char** argv) {
  int small = argc > 1 && !strcmp(argv[1], "small");
  mallopt(M_MMAP_MAX, 0);
  mallopt(M_TRIM_THRESHOLD, 1 << 30);
  uint32_t* index = make_index(small ? 2048 : N);
  long* p = make_scratch();
  uintptr_t first = (uintptr_t)p;
  double t0 = cpu_seconds();
  uint64_t s = stream(p);
  free(p);
  p = make_table();
  if ((uintptr_t)p != first) return 2;
  for (int r = 0; r < 36; r++) {
    p[0] = r;
    s += kernel(p, index);
  }
  free(p);
  p = make_report();
  if ((uintptr_t)p != first) return 2;
  s += stream(p);
  printf("checksum %g kernel_cpu_s %.4f\n", (double)(s), cpu_seconds() - t0);
  return 0;
}
