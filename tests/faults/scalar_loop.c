// finding: scalar loop
// where: evaluate
// flags: -fopenmp-simd
#include "fault.h"

enum { N = 1023 };
float x[N], y[N];

KEPT void evaluate(void) {
#ifdef REPAIRED
#pragma omp simd
#endif
  for (int i = 0; i < N; ++i) y[i] = ((2 * x[i] + 3) * x[i] + 5) * x[i] + 7;
}

int main(void) {
  FOR_SECONDS(0.6) {
    for (int i = 0; i < 1000; ++i) evaluate();
  }
}
