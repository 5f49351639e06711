// Control: a chain of square roots and divisions whose memory operand is a streamed 64 MiB array
// that the prefetcher hides. `small` folds the array onto 4 KiB and the time stays the same.
// build: gcc -O2 -g $SRC -o $OUT -lm
// culprit: none
#include <math.h>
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

NOINLINE double* make_divisors(size_t n) { return memset(malloc(n * 8), 0x40, n * 8); }
NOINLINE double* make_offsets(void) { return memset(malloc(512), 0x3f, 512); }
NOINLINE double* make_results(void) { return memset(malloc(512), 0x41, 512); }
NOINLINE double kernel(const double* a, const double* b, double* c, size_t mask, double s) {
  for (size_t i = 0; i < 1 << 23; i++) c[i & 63] = s = sqrt(s + a[i & 63]) / b[i & mask];
  return s;
}
int main(int argc, char** argv) {
  int small = argc > 1 && !strcmp(argv[1], "small");
  size_t n = small ? 512 : 1 << 23;
  double *a = make_offsets(), *b = make_divisors(n), *c = make_results(), s = 1, t0 = cpu_seconds();
  for (int r = 0; r < 11; r++) s = kernel(a, b, c, n - 1, s);
  printf("checksum %g kernel_cpu_s %.4f\n", (double)(s), cpu_seconds() - t0);
  return 0;
}
