// Uses SIGURG itself: handles it, blocks it, waits for it and reads it from a signalfd.
// Guards against: swallowing the program's signal, handing it a sample, or delivering it while
// blocked.
// build: gcc -O2 -g -fomit-frame-pointer -fno-optimize-sibling-calls -pthread "$SRC" -o "$OUT"
// expect: under=with_handler:15,while_blocked:15,after_pending:15,after_wait:15
#include "case.h"

#include <sys/signalfd.h>

static volatile sig_atomic_t handled, sender;

PHASE(with_handler)
PHASE(while_blocked)
PHASE(after_pending)
PHASE(after_wait)

static void on_urgent(int number, siginfo_t *info, void *context) {
  (void)number, (void)context;
  handled++;
  sender = info->si_pid;
}

static int is_pending(void) {
  sigset_t pending;
  CHECK(sigpending(&pending) == 0);
  return sigismember(&pending, SIGURG);
}

int main(void) {
  const struct sigaction action = {.sa_sigaction = on_urgent, .sa_flags = SA_SIGINFO};
  struct sigaction before;
  CHECK(sigaction(SIGURG, &action, &before) == 0 && before.sa_handler == SIG_DFL);
  with_handler(0.1);
  CHECK(handled == 0 && raise(SIGURG) == 0 && handled == 1);

  sigset_t urgent, none;
  sigemptyset(&none);
  sigemptyset(&urgent);
  sigaddset(&urgent, SIGURG);
  CHECK(sigprocmask(SIG_BLOCK, &urgent, NULL) == 0);
  while_blocked(0.1);
  CHECK(!is_pending());
  CHECK(kill(getpid(), SIGURG) == 0 && handled == 1 && is_pending());
  CHECK(sigprocmask(SIG_UNBLOCK, &urgent, NULL) == 0 && handled == 2 && sender == getpid());
  after_pending(0.1);

  CHECK(sigprocmask(SIG_BLOCK, &urgent, NULL) == 0 && raise(SIGURG) == 0);
  CHECK(sigsuspend(&none) == -1 && handled == 3);
  struct signalfd_siginfo info;
  const int queue = signalfd(-1, &urgent, SFD_NONBLOCK);
  CHECK(raise(SIGURG) == 0 && read(queue, &info, sizeof info) == sizeof info);
  CHECK(read(queue, &info, sizeof info) == -1);
  int number;
  CHECK(raise(SIGURG) == 0 && sigwait(&urgent, &number) == 0 && number == SIGURG);
  after_wait(0.1);
  printf("%d handled\n", handled);
  return 0;
}
