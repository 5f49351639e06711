// Runs eight makecontext fibers on 64 KiB stacks and switches between them constantly.
// Guards against: assuming that the stack pointer lies within the thread's own stack.
// build: gcc -O2 -g -fomit-frame-pointer -fno-optimize-sibling-calls -pthread "$SRC" -o "$OUT"
// expect: root=fiber
#include "case.h"

#include <ucontext.h>

enum { FIBERS = 8, TURNS = 50, SWITCHES_PER_TURN = 50, STACK_SIZE = 64 << 10 };

static ucontext_t scheduler, contexts[FIBERS];
static int finished;

FRAME static void fiber(int index) {
  for (int turn = 0; turn < TURNS; turn++) {
    churn_heap(50);
    burn(0.001);
    for (int i = 0; i < SWITCHES_PER_TURN; i++)
      CHECK(swapcontext(&contexts[index], &scheduler) == 0);
  }
  finished++;
}

FRAME static void create_fiber(int index) {
  ucontext_t *context = &contexts[index];
  CHECK(getcontext(context) == 0);
  context->uc_stack.ss_sp = guarded_stack(STACK_SIZE);
  context->uc_stack.ss_size = STACK_SIZE;
  context->uc_link = &scheduler;
  makecontext(context, (void (*)(void))fiber, 1, index);
}

int main(void) {
  for (int i = 0; i < FIBERS; i++) create_fiber(i);
  while (finished < FIBERS)
    for (int i = 0; i < FIBERS; i++) CHECK(swapcontext(&scheduler, &contexts[i]) == 0);
  printf("%d fibers finished\n", finished);
  return 0;
}
