/* churning_heap THREADS MEGABYTES SECONDS: the threads hold that much in small blocks, and replace
 * them at random for that long. Prints the resident memory at the end, as JSON. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { kBlockBytes = 120 };

static size_t blocks_each;
static double seconds;
static pthread_barrier_t all_done;

static double Now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec + 1e-9 * now.tv_nsec;
}

static void* Churn(void* unused) {
  void** blocks = malloc(blocks_each * sizeof *blocks);
  for (size_t i = 0; i < blocks_each; ++i) blocks[i] = malloc(kBlockBytes);
  unsigned long random = 1;
  for (const double end = Now() + seconds; Now() < end;) {
    for (int i = 0; i < 10000; ++i) {
      random = random * 6364136223846793005UL + 1442695040888963407UL;
      void** block = &blocks[(random >> 20) % blocks_each];
      free(*block);
      *block = malloc(kBlockBytes);
    }
  }
  pthread_barrier_wait(&all_done);
  return unused;
}

int main(int count, char** arguments) {
  if (count != 4) return 2;
  const int threads = atoi(arguments[1]);
  blocks_each = 1000000 * atol(arguments[2]) / (kBlockBytes + 16) / threads;
  seconds = atof(arguments[3]);
  pthread_barrier_init(&all_done, NULL, threads);
  pthread_t thread;
  for (int i = 1; i < threads; ++i) pthread_create(&thread, NULL, Churn, NULL);
  Churn(NULL);
  /* This file counts the pages, where statm and getrusage give a cached sum. */
  FILE* file = fopen("/proc/self/smaps_rollup", "r");
  long kilobytes = 0;
  for (char line[256]; file != NULL && fgets(line, sizeof line, file) != NULL;) {
    if (sscanf(line, "Rss: %ld", &kilobytes) == 1) break;
  }
  printf("{\"resident_bytes\": %ld}\n", 1024 * kilobytes);
  return kilobytes == 0;
}
