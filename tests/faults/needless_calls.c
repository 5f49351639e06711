// finding: system calls
// where: stamp
#include "fault.h"

KEPT long stamp(long item) {
  static long parent;
  if (!repaired || parent == 0) parent = getppid();
  return item + parent;
}

int main(void) {
  FOR_SECONDS(0.8) {
    for (long i = 0; i < 100000; ++i) sink = (double)stamp(i);
  }
}
