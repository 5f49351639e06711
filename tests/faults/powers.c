// finding: math library calls
// where: potential
// flags: -lm
#include <math.h>

#include "fault.h"

KEPT double potential(double r) {
  const double inverse = 1 / (r * r * r * r * r * r);
  return repaired ? inverse * inverse - inverse : pow(r, -12) - pow(r, -6);
}

int main(void) {
  FOR_SECONDS(0.6) {
    for (int i = 1; i < 100000; ++i) sink = potential(i);
  }
}
