// Leaves a loop of mmap calls by siglongjmp from a timer's handler, as timeouts do.
// Guards against: a hook that is never finished ending the thread's sampling.
// build: gcc -O2 -g -fomit-frame-pointer -fno-optimize-sibling-calls -pthread "$SRC" -o "$OUT"
#include "case.h"

#include <setjmp.h>
#include <sys/time.h>

static sigjmp_buf timeout;

static void on_alarm(int number) { siglongjmp(timeout, number); }

int main(void) {
  signal(SIGALRM, on_alarm);
  for (volatile int round = 0; round < 50; round++) {
    if (sigsetjmp(timeout, 1) != 0) continue;
    const struct itimerval soon = {.it_value.tv_usec = 300 + 7 * round};
    CHECK(setitimer(ITIMER_REAL, &soon, NULL) == 0);
    for (;;) munmap(mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 4096);
  }
  burn(0.4);
  return 0;
}
