// Replaces blocks of a heap that stays the same size, TURNS times, from calls of many depths.
#include <stdlib.h>

enum { BLOCKS = 50000 };
static char* blocks[BLOCKS];

__attribute__((noipa)) static void replace(unsigned long turn, unsigned long depth) {
  if (depth > 0) replace(turn, depth - 1);
  if (depth > 0) return;
  char** slot = &blocks[turn * 7919 % BLOCKS];
  free(*slot);
  *slot = malloc(16 + turn % 200);
  **slot = 1;
}

int main(int count, char** arguments) {
  const unsigned long turns = count > 1 ? strtoul(arguments[1], NULL, 10) : 1000000;
  for (unsigned long turn = 0; turn < turns; ++turn) replace(turn, turn % 8);
  return 0;
}
