// Allocates with floating-point exception flags clear, and checks that they stay so.
// Guards against: floating point in a hook, which gfortran would report when the program stops.
// build: gcc -O2 -g -fomit-frame-pointer -fno-optimize-sibling-calls -pthread "$SRC" -o "$OUT" -lm
#include "case.h"

#include <fenv.h>

int main(void) {
  feclearexcept(FE_ALL_EXCEPT);
  churn_heap(500000);
  CHECK(fetestexcept(FE_ALL_EXCEPT) == 0);
  burn(0.4);
  return 0;
}
