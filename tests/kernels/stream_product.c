// Control: a running product over a streamed 8 MiB array. The multiply has the memory operand, but
// its own latency sets the pace. `small` folds the array onto 16 KiB. From RAM, or on small pages,
// the stream can stall for a quarter of its time in a virtual machine.
// build: gcc -O2 -g $SRC -o $OUT
// culprit: none
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#define NOINLINE __attribute__((noinline))
static double cpu_seconds(void) {
  struct timespec t;
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &t);
  return t.tv_sec + 1e-9 * t.tv_nsec;
}

NOINLINE float* make_factors(size_t n) {
  float* p = aligned_alloc(1 << 21, n * sizeof *p);
  madvise(p, n * sizeof *p, MADV_HUGEPAGE);
  for (size_t i = 0; i < n; i++) p[i] = i & 1 ? 0.5f : 2.0f;
  return p;
}
NOINLINE float kernel(const float* f, size_t n, float s) {
  for (size_t i = 0; i < n; i++) s *= f[i];
  return s;
}
int main(int argc, char** argv) {
  int small = argc > 1 && !strcmp(argv[1], "small");
  size_t n = small ? 4096 : 1 << 21;
  float *f = make_factors(n), s = 1;
  double t0 = cpu_seconds();
  for (size_t r = 0; r < (1 << 30) / n; r++) s = kernel(f, n, s);
  printf("checksum %g kernel_cpu_s %.4f\n", (double)(s), cpu_seconds() - t0);
  return 0;
}
