// Makes a child by the system call itself, which runs no fork handler, and a thread by C11's call.
// Guards against: two processes writing to one buffer, and missing threads not made by
// pthread_create.
// build: gcc -O2 -g -fomit-frame-pointer -fno-optimize-sibling-calls -pthread "$SRC" -o "$OUT"
// expect: under=in_parent:30,worker:30
#include "case.h"

#include <threads.h>

PHASE(in_parent)

FRAME static int worker(void *unused) {
  (void)unused;
  burn(0.2);
  return -7;
}

int main(void) {
  const pid_t child = (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
  churn_heap(200000);
  if (child == 0) _exit(4);
  in_parent(0.2);
  CHECK(wait_for(child) == 4);
  thrd_t thread;
  int result;
  CHECK(thrd_create(&thread, worker, NULL) == thrd_success);
  CHECK(thrd_join(thread, &result) == thrd_success);
  printf("thread gave %d\n", result);
  return 0;
}
