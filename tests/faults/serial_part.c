// finding: serial code
// where: prepare
// flags: -fopenmp
#include "fault.h"

KEPT void prepare(void) { churn(repaired ? 20000000 : 40000000); }

int main(void) {
  for (int step = 0; step < 6; ++step) {
#pragma omp parallel num_threads(2)
    {
      churn(10000000);
      if (repaired) prepare();
    }
    if (!repaired) prepare();
  }
}
