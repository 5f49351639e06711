// Blocks every signal in every thread and takes them with sigwait, as servers do.
// Guards against: no samples from such threads, or the sample signal turning up in the program's
// wait.
// build: gcc -O2 -g -fomit-frame-pointer -fno-optimize-sibling-calls -pthread "$SRC" -o "$OUT"
// expect: under=worker:30,in_first_thread:30
#include "case.h"

#include <sys/signalfd.h>

static sigset_t all;

PHASE(in_first_thread)

FRAME static void *worker(void *unused) {
  burn(0.2);
  const struct timespec no_wait = {0, 0};
  CHECK(sigtimedwait(&all, NULL, &no_wait) == -1 && errno == EAGAIN);
  CHECK(kill(getpid(), SIGTERM) == 0);
  return unused;
}

int main(void) {
  sigfillset(&all);
  CHECK(pthread_sigmask(SIG_SETMASK, &all, NULL) == 0);
  const int queue = signalfd(-1, &all, SFD_NONBLOCK);
  in_first_thread(0.2);
  struct signalfd_siginfo info;
  CHECK(read(queue, &info, sizeof info) == -1 && errno == EAGAIN);

  const pthread_t thread = start_thread(worker, NULL);
  int number;
  CHECK(sigwait(&all, &number) == 0);
  join_thread(thread);
  printf("received signal %d\n", number);
  return 0;
}
