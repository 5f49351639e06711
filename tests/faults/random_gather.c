// finding: indirect access
// where: gather
#include "fault.h"

enum { N = 1 << 24, USED = 1 << 20 };

KEPT double gather(const double* table, const unsigned* index) {
  double sum = 0;
  for (int i = 0; i < USED; ++i) sum += table[index[i]];
  return sum;
}

int main(void) {
  double* table = memset(malloc(N * sizeof *table), 1, N * sizeof *table);
  unsigned* index = malloc(USED * sizeof *index);
  for (unsigned i = 0; i < USED; ++i) index[i] = repaired ? i / 128 : scrambled(i) % N;
  FOR_SECONDS(0.8) {
    table[0] = sink;
    sink = gather(table, index);
  }
}
