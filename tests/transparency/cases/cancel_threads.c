// Cancels busy threads, both deferred and asynchronously.
// Guards against: cancellation points inside a sample or malloc, and locks left held by a dead
// thread.
// build: gcc -O2 -g -fomit-frame-pointer -fno-optimize-sibling-calls -pthread "$SRC" -fexceptions -o "$OUT"
// expect: under=after_cancels:10
#include "case.h"

static sem_t running;
static int cleanups, reached_own_point;

PHASE(after_cancels)

static void count_cleanup(void *unused) {
  (void)unused;
  cleanups++;
}

FRAME static void run_deferred(void) {
  pthread_cleanup_push(count_cleanup, NULL);
  pthread_cancel(pthread_self());
  churn_heap(2000);
  burn(0.02);
  reached_own_point++;
  pthread_testcancel();
  pthread_cleanup_pop(0);
}

FRAME static void run_asynchronous(void) {
  sem_post(&running);
  pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL);
  for (;;) burn(1);
}

FRAME static void *worker(void *asynchronous) {
  if (asynchronous) run_asynchronous();
  run_deferred();
  return NULL;
}

int main(void) {
  sem_init(&running, 0, 0);
  for (int i = 0; i < 10; i++) CHECK(join_thread(start_thread(worker, NULL)) == PTHREAD_CANCELED);
  for (int i = 0; i < 40; i++) {
    const pthread_t thread = start_thread(worker, &running);
    while (sem_wait(&running) != 0) continue;
    usleep(1000 + 73 * i);
    pthread_cancel(thread);
    CHECK(join_thread(thread) == PTHREAD_CANCELED);
  }
  after_cancels(0.2);
  CHECK(reached_own_point == 10);
  printf("%d cleanups\n", cleanups);
  return 0;
}
