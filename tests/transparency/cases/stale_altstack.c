// Sets an alternate stack for a signal that never comes, and then uses that memory for data.
// Guards against: delivering samples on the program's alternate stack.
// build: gcc -O2 -g -fomit-frame-pointer -fno-optimize-sibling-calls -pthread "$SRC" -o "$OUT"
#include "case.h"

static char memory[16384];

int main(void) {
  const stack_t stack = {.ss_sp = memory, .ss_size = sizeof memory};
  CHECK(sigaltstack(&stack, NULL) == 0);
  memset(memory, 7, sizeof memory);
  burn(0.4);
  for (size_t i = 0; i < sizeof memory; i++) CHECK(memory[i] == 7);
  return 0;
}
