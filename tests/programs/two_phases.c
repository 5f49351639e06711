// Computes for 2.5 s of CPU time, then allocates for 1 s, then computes for 1.5 s.
#include "../faults/fault.h"

KEPT void hoard(void) {
  enum { BLOCKS = 500 };
  static char* volatile blocks[BLOCKS];
  for (int round = 0; round < 100; ++round) {
    for (int i = 0; i < BLOCKS; ++i) blocks[i] = calloc(1, 136 + i % 5 * 16);
    for (int i = 0; i < BLOCKS; ++i) free(blocks[i * 7 % BLOCKS]);
  }
}

int main(void) {
  FOR_SECONDS(2.5) churn(100000);
  FOR_SECONDS(1) hoard();
  FOR_SECONDS(1.5) churn(100000);
}
