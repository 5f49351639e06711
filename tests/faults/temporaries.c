// finding: allocator time
// where: blend
#include "fault.h"

KEPT double blend(double value) {
  static double kept[3];
  double* volatile parts = repaired ? kept : malloc(sizeof kept);
  parts[0] = value;
  const double result = parts[0] + 1;
  if (!repaired) free(parts);
  return result;
}

int main(void) {
  FOR_SECONDS(0.6) {
    for (int i = 0; i < 100000; ++i) sink = blend(i);
  }
}
