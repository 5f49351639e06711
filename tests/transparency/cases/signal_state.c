// Resets every signal as daemons do, reads masks back, and works in a handler that blocks them all.
// Guards against: a sampler that can be reset, or that shows in a mask or an alternate stack.
// build: gcc -O2 -g -fomit-frame-pointer -fno-optimize-sibling-calls -pthread "$SRC" -o "$OUT"
// expect: under=after_reset:25,on_signal:25,after_jump:25
#include "case.h"

#include <setjmp.h>

static sigjmp_buf back;

PHASE(after_reset)
PHASE(after_jump)

FRAME static void on_signal(int number) {
  (void)number;
  burn(0.15);
}

static void print_set(const char *label, const sigset_t *set) {
  printf("%s:", label);
  for (int number = 1; number < 32; number++)
    if (sigismember(set, number)) printf(" %d", number);
  puts("");
}

static void change_and_print(int how, int number) {
  sigset_t set;
  sigemptyset(&set);
  if (number != 0) sigaddset(&set, number);
  CHECK(sigprocmask(how, &set, NULL) == 0 && sigprocmask(SIG_BLOCK, NULL, &set) == 0);
  print_set("mask", &set);
}

int main(void) {
  for (int number = 1; number < NSIG; number++) signal(number, SIG_DFL);
  CHECK(signal(SIGURG, SIG_IGN) == SIG_DFL && signal(SIGURG, SIG_DFL) == SIG_IGN);
  after_reset(0.15);

  change_and_print(SIG_BLOCK, SIGURG);
  change_and_print(SIG_BLOCK, SIGSTKFLT);
  change_and_print(SIG_UNBLOCK, SIGURG);
  change_and_print(SIG_SETMASK, SIGURG);
  change_and_print(SIG_UNBLOCK, SIGSTKFLT);
  change_and_print(SIG_UNBLOCK, SIGURG);

  struct sigaction action = {.sa_handler = on_signal};
  sigfillset(&action.sa_mask);
  CHECK(sigaction(SIGUSR1, &action, NULL) == 0 && sigaction(SIGUSR1, NULL, &action) == 0);
  print_set("action", &action.sa_mask);
  raise(SIGUSR1);

  if (sigsetjmp(back, 1) == 0) {
    CHECK(sigprocmask(SIG_SETMASK, &action.sa_mask, NULL) == 0);
    siglongjmp(back, 1);
  }
  change_and_print(SIG_BLOCK, 0);
  after_jump(0.15);

  stack_t stack;
  CHECK(sigaltstack(NULL, &stack) == 0 && stack.ss_flags == SS_DISABLE);
  return 0;
}
