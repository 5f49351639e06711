// Earthquake-simulation layout: an array of pointers to separately allocated rows of three doubles.
// The pointers are streamed; the 4 Mi rows lie in scattered order. `small` shares 256 rows.
// build: gcc -O2 -g $SRC -o $OUT
// culprit: make_row_of_three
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

NOINLINE double* make_row_of_three(void) {
  double* p = malloc(3 * sizeof *p);
  p[0] = 1, p[1] = 2, p[2] = 3;
  return p;
}
NOINLINE double** make_pointers(size_t m, size_t n) {
  double** p = malloc(m * sizeof *p);
  for (size_t i = 0; i < m; i++) p[i] = i < n ? make_row_of_three() : p[i - n];
  for (size_t i = m - 1; i > 0; i--) {
    size_t j = mix(i) % (i + 1);
    double* t = p[i];
    p[i] = p[j];
    p[j] = t;
  }
  return p;
}
NOINLINE double* make_stiffness(void) {
  double* p = malloc(3 * 64 * sizeof *p);
  for (int i = 0; i < 3 * 64; i++) p[i] = 0.25;
  return p;
}
NOINLINE float* make_force(size_t m) { return memset(malloc(m * 4), 1, m * 4); }
NOINLINE void kernel(double** rows, const double* stiffness, float* force, size_t m) {
  for (size_t i = 0; i < m; i++) {
    const double* k = stiffness + 3 * (i & 63);
    force[i] = k[0] * rows[i][0] + k[1] * rows[i][1] + k[2] * rows[i][2];
  }
}
int main(int argc, char** argv) {
  int small = argc > 1 && !strcmp(argv[1], "small");
  size_t m = 1 << 22;
  double **rows = make_pointers(m, small ? 256 : m), *stiffness = make_stiffness();
  float* force = make_force(m);
  double t0 = cpu_seconds();
  for (int r = 0; r < 20; r++) kernel(rows, stiffness, force, m);
  printf("checksum %g kernel_cpu_s %.4f\n", (double)(force[3]), cpu_seconds() - t0);
  return 0;
}
