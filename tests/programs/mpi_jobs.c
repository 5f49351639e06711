// mpi_jobs SCENE: small jobs that are uneven, crash, or call MPI from several threads.
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>

#include "planted_delay.h"

enum { kSteps = 3, kThreads = 3, kMessages = 50 };

static int rank;

SCENE step(double work_seconds, double sleep_seconds) {
  int sum = 0;
  crunch(work_seconds);
  if (sleep_seconds > 0) nap(sleep_seconds);
  MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
}

// Each thread has its own tag, and sends as many integers.
static void* talk(void* argument) {
  const int tag = *(const int*)argument;
  for (int i = 0; i < kMessages; ++i) {
    int in[kThreads];
    const int out[kThreads] = {0};
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Irecv(in, kThreads, MPI_INT, MPI_ANY_SOURCE, tag, MPI_COMM_WORLD, &requests[0]);
    MPI_Isend(out, tag, MPI_INT, 1 - rank, tag, MPI_COMM_WORLD, &requests[1]);
    MPI_Waitall(2, requests, statuses);
  }
  return NULL;
}

static void talk_at_once(void) {
  static int tags[kThreads] = {1, 2, 3};
  pthread_t threads[kThreads];
  for (int i = 0; i < kThreads; ++i) pthread_create(&threads[i], NULL, talk, &tags[i]);
  for (int i = 0; i < kThreads; ++i) pthread_join(threads[i], NULL);
}

// It is busy all its life, and yet no worker.
static void* help_briefly(void* unused) {
  for (volatile int i = 0; i < 1000000; ++i) continue;
  return unused;
}

int run(const char* scene) {
  int level = 0;
  const int has_threads = strcmp(scene, "threads") == 0;
  MPI_Init_thread(NULL, NULL, has_threads ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &level);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (has_threads) talk_at_once();
  pthread_t helper;
  pthread_create(&helper, NULL, help_briefly, NULL);
  pthread_join(helper, NULL);
  for (int i = 0; i < kSteps; ++i) {
    if (strcmp(scene, "uneven") == 0) {
      step(rank == 1 ? 0.3 : 0.1, 0);
    } else {
      step(strcmp(scene, "even") == 0 ? 0.2 : 0, strcmp(scene, "sleepy") == 0 && !rank ? 0.1 : 0);
    }
  }
  if (strcmp(scene, "crash") == 0 && rank == 1) {
    signal(SIGSEGV, SIG_DFL);
    raise(SIGSEGV);
  }
  return MPI_Finalize();
}

int main(int argc, char** argv) { return argc == 2 ? run(argv[1]) : 2; }
