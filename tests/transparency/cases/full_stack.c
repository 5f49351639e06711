// Works on a fiber's stack that has a few hundred bytes to spare, as Go's goroutines do.
// Guards against: a signal frame on the program's own stack.
// build: gcc -O2 -g -fomit-frame-pointer -fno-optimize-sibling-calls -pthread "$SRC" -Wl,-z,now -o "$OUT"
// expect: root=fiber
#include "case.h"

#include <ucontext.h>

static ucontext_t back, context;

FRAME static void fiber(void) { burn(0.4); }

int main(void) {
  CHECK(getcontext(&context) == 0);
  context.uc_stack.ss_sp = guarded_stack(768);
  context.uc_stack.ss_size = 768;
  context.uc_link = &back;
  makecontext(&context, fiber, 0);
  CHECK(swapcontext(&back, &context) == 0);
  puts("the stack was enough");
  return 0;
}
