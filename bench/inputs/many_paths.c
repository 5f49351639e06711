// Spends 16 s of CPU time on call paths that are drawn at random from millions.
#include <stdlib.h>
#include <time.h>

static volatile double sink;
static void descend(int depth);

#define STEP(name)                                     \
  __attribute__((noipa)) static void name(int depth) { \
    descend(depth - 1);                                \
    sink += 1;                                         \
  }

STEP(assemble)
STEP(balance)
STEP(coarsen)
STEP(divide)
STEP(exchange)
STEP(factor)
STEP(gather)
STEP(hash)

__attribute__((always_inline)) static inline void descend(int depth) {
  static void (*const steps[])(int) = {assemble, balance, coarsen, divide,
                                       exchange, factor,  gather,  hash};
  if (depth > 0) {
    steps[rand() % 8](depth);
    return;
  }
  for (int i = 0; i < 20000; ++i) sink += i;
}

int main(void) {
  while (clock() < 16 * CLOCKS_PER_SEC) descend(7);
  return 0;
}
