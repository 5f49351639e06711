// Control: a chain of square roots and divisions over three arrays that fit in L1. Nothing stalls
// on memory, so any share given to a data structure is false. `small` changes nothing.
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

enum { N = 512 };
NOINLINE double* make_a(void) { return memset(malloc(N * 8), 0x3f, N * 8); }
NOINLINE double* make_b(void) { return memset(malloc(N * 8), 0x40, N * 8); }
NOINLINE double* make_c(void) { return memset(malloc(N * 8), 0x41, N * 8); }
NOINLINE double kernel(const double* a, const double* b, double* c, double s) {
  for (int i = 0; i < N; i++) c[i] = s = sqrt(s + a[i]) / b[i];
  return s;
}
int main(void) {
  double *a = make_a(), *b = make_b(), *c = make_c(), s = 1, t0 = cpu_seconds();
  for (int r = 0; r < 180000; r++) s = kernel(a, b, c, s);
  printf("checksum %g kernel_cpu_s %.4f\n", (double)(s), cpu_seconds() - t0);
  return 0;
}
