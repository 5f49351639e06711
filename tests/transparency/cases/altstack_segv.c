// Handles SIGSEGV on its own SIGSTKSZ alternate stack: write barriers first, then a stack overflow.
// Guards against: taking over SIGSEGV or the alternate stack, or overflowing that stack in a
// sample.
// build: gcc -O2 -g -fomit-frame-pointer -fno-optimize-sibling-calls -pthread "$SRC" -o "$OUT"
// expect: under=on_fault:30,after_overflow:30
#include "case.h"

#include <setjmp.h>

static char *watched;
static volatile sig_atomic_t barriers, overflowing;
static sigjmp_buf recovery;

PHASE(after_overflow)

FRAME static void on_fault(int number, siginfo_t *info, void *context) {
  (void)number, (void)context;
  if (overflowing) siglongjmp(recovery, 1);
  CHECK(info->si_addr == watched);
  burn(0.01);
  barriers++;
  CHECK(mprotect(watched, 1, PROT_READ | PROT_WRITE) == 0);
}

FRAME static int descend(int depth) {
  volatile char frame[512];
  frame[0] = 1;
  return depth == INT_MAX ? 0 : descend(depth + 1) + frame[0];
}

FRAME static void *worker(void *unused) {
  const stack_t own = {.ss_sp = guarded_stack(SIGSTKSZ), .ss_size = SIGSTKSZ};
  CHECK(sigaltstack(&own, NULL) == 0);
  for (int i = 0; i < 20; i++) {
    CHECK(mprotect(watched, 1, PROT_NONE) == 0);
    *(volatile char *)watched = 1;
  }
  overflowing = 1;
  if (sigsetjmp(recovery, 1) == 0) descend(0);
  overflowing = 0;
  after_overflow(0.2);

  stack_t current;
  CHECK(sigaltstack(NULL, &current) == 0);
  CHECK(current.ss_sp == own.ss_sp && current.ss_size == own.ss_size);
  return unused;
}

int main(void) {
  watched = guarded_stack(1);
  const struct sigaction action = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_ONSTACK};
  CHECK(sigaction(SIGSEGV, &action, NULL) == 0);

  pthread_attr_t attributes;
  pthread_t thread;
  pthread_attr_init(&attributes);
  CHECK(pthread_attr_setstacksize(&attributes, 256 << 10) == 0);
  CHECK(pthread_create(&thread, &attributes, worker, NULL) == 0);
  join_thread(thread);
  printf("%d barriers, overflow caught\n", barriers);
  return 0;
}
