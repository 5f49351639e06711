// Computes for 2.5 s of CPU time, then allocates for 1 s, then computes for 1.5 s.
#include "../faults/fault.h"

KEPT void hoard(void) {
  for (int i = 0; i < 100000; ++i) {
    char* volatile block = malloc(5000);
    free(block);
  }
}

int main(void) {
  FOR_SECONDS(2.5) churn(100000);
  FOR_SECONDS(1) hoard();
  FOR_SECONDS(1.5) churn(100000);
}
