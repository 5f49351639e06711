// Usage: matrix_product N REPEATS. Each repeat takes 2 N^3 floating-point operations, all in
// `multiply`. It prints the rate that it measures for itself, in MFLIP/s.
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

__attribute__((noipa)) static void multiply(int n, const double* restrict a,
                                            const double* restrict b, double* restrict c) {
  for (int i = 0; i < n; i++) {
    for (int k = 0; k < n; k++) {
      const double factor = a[i * n + k];
      for (int j = 0; j < n; j++) c[i * n + j] += factor * b[k * n + j];
    }
  }
}

int main(int argc, char** argv) {
  const int n = atoi(argv[1]);
  const int repeats = atoi(argv[2]);
  double* left = calloc(n * n, sizeof *left);
  double* right = calloc(n * n, sizeof *right);
  double* product = calloc(n * n, sizeof *product);
  for (int i = 0; i < n * n; i++) left[i] = right[i] = i % 7;
  const clock_t start = clock();
  for (int i = 0; i < repeats; i++) multiply(n, left, right, product);
  printf("%f\n", 2.0 * n * n * n * repeats / (double)(clock() - start));
  return 0;
}
