// Works at the bottom of 20,000 frames, more than a recorded call path holds.
// Guards against: a path that loses its root, or a record too large for its buffer.
// build: gcc -O2 -g -fomit-frame-pointer -fno-optimize-sibling-calls -pthread "$SRC" -o "$OUT"
#include "case.h"

FRAME static int descend(int depth) {
  if (depth > 0) return descend(depth - 1) + 1;
  churn_heap(1000);
  burn(0.4);
  return 0;
}

int main(void) { return descend(20000) != 20000; }
