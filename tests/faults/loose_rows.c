// finding: scattered small blocks
// where: trace
#include "fault.h"

enum { N = 1 << 21 };
static double* rows[N];

KEPT double trace(void) {
  double sum = 0;
  for (int i = 0; i < N; ++i) sum += rows[i][0] + rows[i][2];
  return sum;
}

int main(void) {
  double* all = repaired ? calloc(N, 3 * sizeof *all) : NULL;
  for (uint64_t i = 0; i < N; ++i) {
    rows[repaired ? i : i * 1234567 % N] = repaired ? all + 3 * i : calloc(3, sizeof *all);
  }
  FOR_SECONDS(1.2) {
    rows[0][0] = sink;
    sink = trace();
  }
}
