/* many_threads TOTAL ALIVE MICROSECONDS: runs TOTAL threads, ALIVE at a time, which each compute
 * for that long. Prints the process's CPU time, by getrusage, as JSON. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <time.h>

static pthread_barrier_t all_started;
static long work_ns;

static long CpuNs(void) {
  struct timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return now.tv_sec * 1000000000 + now.tv_nsec;
}

static void* Work(void* unused) {
  pthread_barrier_wait(&all_started);
  for (const long end = CpuNs() + work_ns; work_ns > 0 && CpuNs() < end;) {
    for (volatile int i = 0; i < 5000; ++i) continue;
  }
  return unused;
}

int main(int count, char** arguments) {
  if (count != 4) return 2;
  const int total = atoi(arguments[1]);
  const int alive = atoi(arguments[2]);
  work_ns = 1000 * atol(arguments[3]);
  pthread_t* threads = calloc(alive, sizeof *threads);
  pthread_barrier_init(&all_started, NULL, alive);
  for (int done = 0; done < total; done += alive) {
    for (int i = 0; i < alive; ++i) {
      if (pthread_create(&threads[i], NULL, Work, NULL) != 0) return 1;
    }
    for (int i = 0; i < alive; ++i) pthread_join(threads[i], NULL);
  }
  struct rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  printf("{\"seconds\": %f}\n", usage.ru_utime.tv_sec + usage.ru_stime.tv_sec +
                                    1e-6 * (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec));
  return 0;
}
