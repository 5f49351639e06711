// Keeps 80 threads alive under a limit of 64 descriptors, then opens 48 files.
// Guards against: spending the program's descriptors on per-thread events, or skipping late
// threads.
// build: gcc -O2 -g -fomit-frame-pointer -fno-optimize-sibling-calls -pthread "$SRC" -o "$OUT"
// expect: under=early_thread:55,late_thread:12
#include "case.h"

#include <sys/resource.h>

enum { THREADS = 80, EARLY = 60, FILES = 48 };

static sem_t worked;
static pthread_barrier_t release;

PHASE(early_thread)
PHASE(late_thread)

FRAME static void *worker(void *index) {
  ((intptr_t)index < EARLY ? early_thread : late_thread)(0.011);
  sem_post(&worked);
  pthread_barrier_wait(&release);
  return NULL;
}

int main(void) {
  const struct rlimit few = {64, 64};
  CHECK(setrlimit(RLIMIT_NOFILE, &few) == 0);
  sem_init(&worked, 0, 0);
  pthread_barrier_init(&release, NULL, THREADS + 1);

  pthread_t threads[THREADS];
  for (intptr_t i = 0; i < THREADS; i++) {
    threads[i] = start_thread(worker, (void *)i);
    while (sem_wait(&worked) != 0) continue;
  }
  for (int i = 0; i < FILES; i++) CHECK(open("/dev/null", O_RDONLY) >= 0);
  pthread_barrier_wait(&release);
  for (int i = 0; i < THREADS; i++) join_thread(threads[i]);
  printf("%d threads, %d files\n", THREADS, FILES);
  return 0;
}
