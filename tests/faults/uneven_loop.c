// finding: thread imbalance
// where: triangle
// flags: -fopenmp
#include "fault.h"

#ifdef REPAIRED
#define SCHEDULE dynamic
#else
#define SCHEDULE static
#endif

KEPT void triangle(void) {
#pragma omp parallel for schedule(SCHEDULE) num_threads(2)
  for (long i = 0; i < 200; ++i) churn(60 * i * i);
}

int main(void) {
  for (int step = 0; step < 3; ++step) triangle();
}
